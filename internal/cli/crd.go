package cli

import (
	"context"
	_ "embed"
	"errors"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// crd is a copy that make generate keeps current.
//
//go:embed crd.yaml
var crd []byte

// offerCRD installs the RevertPlan CRD if it is missing, and reports whether it did.
func (s *Session) offerCRD(ctx context.Context, agreed bool) (installed bool, err error) {
	served := func() (bool, error) {
		// The cache of the cluster's kinds lives on disk, and may be hours old.
		meta.MaybeResetRESTMapper(s.client.RESTMapper())
		_, err := s.client.RESTMapper().RESTMapping(v1alpha1.GroupVersion.WithKind(v1alpha1.Kind).GroupKind())
		if kube.Absent(err) {
			return false, nil
		}
		return true, err
	}
	if already, err := served(); already {
		return false, err
	}
	if !agreed && !s.ask(ctx, "The RevertPlan CRD, which holds the progress, is not installed. Install it?") {
		return false, errors.New("nothing was changed: a hand-back needs the CRD")
	}

	definition := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(crd, definition); err != nil {
		return false, err
	}
	if err := kube.Create(ctx, s.client, definition); client.IgnoreAlreadyExists(err) != nil {
		return false, err
	}
	s.note("Installed the CRD %s.", definition.GetName())
	return true, poll(ctx, served)
}
