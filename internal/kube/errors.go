package kube

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// ErrStale means that a cache was behind the API server.
var ErrStale = errors.New("changed since it was read")

// Stale reports whether err only means that the cluster moved on, so that a fresh look will mend it.
// A write that finds its object missing, or already there, is such a case.
func Stale(err error) bool {
	return errors.Is(err, ErrStale) || (apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err)) && !fromWebhook(err)
}

// Absent reports whether err means that an object, or its whole kind, does not exist.
func Absent(err error) bool {
	return apierrors.IsNotFound(err) && !fromWebhook(err) || meta.IsNoMatchError(err)
}

// IgnoreAbsent is for a write that has nothing left to do if its object is gone.
func IgnoreAbsent(err error) error {
	if Absent(err) {
		return nil
	}
	return err
}

// fromWebhook reports whether err is an admission webhook's refusal. That may have any code, and be about any object:
// KEDA's passes on the 404 of a missing workload. The API server marks it by nothing but the message's beginning.
// https://github.com/kubernetes/apiserver/blob/v0.34.3/pkg/admission/plugin/webhook/errors/statuserror.go
func fromWebhook(err error) bool {
	status := apierrors.APIStatus(nil)
	return errors.As(err, &status) && strings.HasPrefix(status.Status().Message, "admission webhook ")
}

// Transient reports whether err is a timeout, a 429, a 5xx or a broken connection.
func Transient(err error) bool {
	if status := apierrors.APIStatus(nil); errors.As(err, &status) {
		code := status.Status().Code
		return code == http.StatusRequestTimeout || code == http.StatusTooManyRequests || code >= http.StatusInternalServerError
	}
	var network net.Error
	return errors.As(err, &network) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) ||
		utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err)
}

// NamespaceTerminating reports whether err refuses a creation because the namespace is being deleted.
func NamespaceTerminating(err error) bool {
	return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}
