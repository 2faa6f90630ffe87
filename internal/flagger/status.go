package flagger

import (
	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"k8s.io/utils/ptr"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// Status is Flagger's last word on a Canary.
type Status v1alpha1.CanaryStatus

// StatusOf reads it from the Canary, or from the plan if the Canary is nil or Terminating.
// That phase erases the one which tells a rejected revision from a promoted one.
func StatusOf(canary *flaggerv1.Canary, plan *v1alpha1.RevertPlan) Status {
	if canary == nil || canary.Status.Phase == flaggerv1.CanaryPhaseTerminating && plan.Status.Canary != nil {
		return Status(ptr.Deref(plan.Status.Canary, v1alpha1.CanaryStatus{Promoted: true}))
	}
	return Status{Phase: string(canary.Status.Phase), Weight: int32(canary.Status.CanaryWeight), Promoted: canary.Status.LastPromotedSpec != ""}
}

func (s Status) in(phase flaggerv1.CanaryPhase) bool { return s.Phase == string(phase) }

// Idle reports whether no rollout is under way. A run then calls no webhook before it moves traffic or stops the target.
// https://github.com/fluxcd/flagger/blob/v1.44.0/pkg/controller/scheduler.go#L852
func (s Status) Idle() bool {
	return s.in(flaggerv1.CanaryPhaseInitialized) || s.in(flaggerv1.CanaryPhaseSucceeded) || s.in(flaggerv1.CanaryPhaseFailed)
}

// PromotionFailed reports whether the primary did not come up with a new revision, so that the target was given all traffic.
// https://github.com/fluxcd/flagger/blob/v1.44.0/pkg/controller/scheduler.go#L1014
func (s Status) PromotionFailed() bool { return s.in(flaggerv1.CanaryPhaseFailed) && s.Weight == 100 }

// Rejected reports whether the last analysis failed.
// https://github.com/fluxcd/flagger/blob/v1.44.0/pkg/controller/scheduler.go#L948
func (s Status) Rejected() bool { return s.in(flaggerv1.CanaryPhaseFailed) && !s.PromotionFailed() }
