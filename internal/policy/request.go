package policy

import (
	"slices"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// Request is what a command line asks of a hand-back. Whatever is zero is left to the annotations.
type Request struct {
	KeepCanary, Preserve bool
	Revision             Revision
}

// Apply edits a Canary's annotations to ask for that. Naming a Canary overrules its opting out.
func (r Request) Apply(canary *flaggerv1.Canary) {
	r.Steer(canary)
	if kube.Deleting(canary) {
		return
	}
	if r.KeepCanary {
		kube.Annotate(canary, v1alpha1.HandBackAnnotation, "true")
	}
	// Under --guard=opt-in, this is also what has a controller guard it before it is deleted.
	enabled := Of(canary).Enabled
	if enabled != nil && !*enabled || enabled == nil && !r.KeepCanary && !slices.Contains(canary.Finalizers, v1alpha1.Finalizer) {
		kube.Annotate(canary, v1alpha1.EnabledAnnotation, "true")
	}
}

// Steer is the part of Apply that also goes for the plan of a Canary that has vanished.
func (r Request) Steer(obj metav1.Object) {
	if r.Revision != "" {
		kube.Annotate(obj, v1alpha1.RevisionAnnotation, string(r.Revision))
	}
	if r.Preserve {
		kube.Annotate(obj, v1alpha1.PreserveAnnotation, "true")
	}
}
