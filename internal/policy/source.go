package policy

import (
	"cmp"
	"time"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// For reads the policy of a hand-back from its Canary, or from the plan once that is nil. Target may be nil.
func For(canary *flaggerv1.Canary, plan *v1alpha1.RevertPlan, target metav1.Object, drain time.Duration) Policy {
	annotations, deadline := plan.Annotations, int(plan.Spec.ProgressDeadlineSeconds)
	if canary != nil {
		annotations, deadline = canary.Annotations, canary.GetProgressDeadlineSeconds()
	}
	var onTarget map[string]string
	if target != nil {
		onTarget = target.GetAnnotations()
	}
	deadline = cmp.Or(max(deadline, 0), flaggerv1.ProgressDeadlineSeconds)
	return Parse(annotations, onTarget, Defaults{Timeout: time.Duration(deadline) * time.Second, Drain: drain})
}

// Preserves reports whether a deletion must revert nothing. Opting out that late means the same as preserve.
func (p Policy) Preserves() bool { return p.Preserve || p.Enabled != nil && !*p.Enabled }

// Of reads what a Canary's own annotations ask for. Its timeout and drain are zero unless they are set.
func Of(canary *flaggerv1.Canary) Policy { return Parse(canary.Annotations, nil, Defaults{}) }

// HandsBackAlive reports whether a Canary that is not deleted has a hand-back, whether under way or done.
func (p Policy) HandsBackAlive(plan *v1alpha1.RevertPlan) bool {
	return p.HandBack || p.HandBackUnclear && plan.Status.Fence != nil
}
