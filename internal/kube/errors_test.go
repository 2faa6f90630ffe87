package kube_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/canary-revert/revert/internal/kube"
)

func denied(code int32, reason metav1.StatusReason) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Code: code, Reason: reason, Message: `admission webhook "vscaledobject.kb.io" denied the request: Deployment.apps "web" not found`,
	}}
}

func TestKindsOfError(t *testing.T) {
	for name, c := range map[string]struct {
		err                      error
		stale, absent, transient bool
	}{
		"a cache behind":  {err: kube.ErrStale, stale: true},
		"a conflict":      {err: apierrors.NewConflict(schema.GroupResource{}, "web", errors.New("modified")), stale: true},
		"already there":   {err: apierrors.NewAlreadyExists(schema.GroupResource{}, "web"), stale: true},
		"not found":       {err: apierrors.NewNotFound(schema.GroupResource{}, "web"), stale: true, absent: true},
		"a missing CRD":   {err: &meta.NoKindMatchError{}, absent: true},
		"forbidden":       {err: apierrors.NewForbidden(schema.GroupResource{}, "web", errors.New("no"))},
		"a webhook's 404": {err: denied(http.StatusNotFound, metav1.StatusReasonNotFound)},
		"its bare 404":    {err: denied(http.StatusNotFound, "")},
		"a webhook's 409": {err: denied(http.StatusConflict, metav1.StatusReasonConflict)},
		"throttled":       {err: apierrors.NewTooManyRequests("slow down", 1), transient: true},
		"unavailable":     {err: apierrors.NewServiceUnavailable("restarting"), transient: true},
		"a deadline":      {err: context.DeadlineExceeded, transient: true},
	} {
		err := fmt.Errorf("patch Service/web: %w", c.err)
		assert.Equal(t, c.stale, kube.Stale(err), name)
		assert.Equal(t, c.absent, kube.Absent(err), name)
		assert.Equal(t, c.absent, kube.IgnoreAbsent(err) == nil, name)
		assert.Equal(t, c.transient, kube.Transient(err), name)
	}
}
