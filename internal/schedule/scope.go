package schedule

import (
	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/lifecycle/engine"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// Scope is the part of the fleet that one scheduler looks after. The zero value is all of it.
type Scope struct {
	// Selector may be nil.
	Selector labels.Selector
	// OptIn guards only the Canaries that ask for it.
	OptIn bool
	// ByHand is for a command, which looks after just the Canaries that it asks for, and is no controller.
	ByHand bool
}

// Includes tells this controller's Canaries and plans from another's. Either argument may be nil.
func (s Scope) Includes(canary *flaggerv1.Canary, plan *v1alpha1.RevertPlan) bool {
	if canary != nil && s.selects(canary) {
		return true
	}
	return plan != nil && s.Covers(plan.Spec.GuardedBy)
}

// Covers reports whether a plan or a receipt that notes a selector is this controller's.
func (s Scope) Covers(guardedBy string) bool {
	// Without a selector, on either side, the fleet was not divided.
	mine := s.guardedBy()
	return guardedBy == mine || guardedBy == "" || mine == ""
}

func (s Scope) guardedBy() string {
	if s.Selector == nil {
		return ""
	}
	return s.Selector.String()
}

func (s Scope) selects(canary *flaggerv1.Canary) bool {
	return s.Selector == nil || s.Selector.Matches(labels.Set(canary.Labels))
}

// wants reports whether a live Canary should be guarded.
func (s Scope) wants(canary *flaggerv1.Canary) bool {
	asked := policy.Of(canary)
	return s.selects(canary) && ptr.Deref(asked.Enabled, !s.OptIn || asked.HandBack || asked.HandBackUnclear)
}

// OptedOut reports whether a live Canary of this part of the fleet is not to be guarded, by its own word or for lack of it.
func (s Scope) OptedOut(canary *flaggerv1.Canary) bool {
	return !kube.Deleting(canary) && s.selects(canary) && !s.wants(canary)
}

func (s Scope) driver(plan *v1alpha1.RevertPlan) engine.Driver {
	if s.ByHand {
		return engine.ByHand(plan)
	}
	return engine.Driver{Wants: s.wants, GuardedBy: s.guardedBy()}
}
