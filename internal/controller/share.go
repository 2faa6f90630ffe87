package controller

import (
	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// share is the part of the fleet that one controller looks after.
type share struct {
	selector labels.Selector
	// optIn guards only the Canaries that ask for it.
	optIn bool
}

// includes tells this controller's share from another's. Either argument may be nil.
func (s share) includes(canary *flaggerv1.Canary, plan *v1alpha1.RevertPlan) bool {
	if canary != nil && s.selects(canary) {
		return true
	}
	// Without a selector, on either side, the fleet was not divided.
	mine := s.selector.String()
	return plan != nil && (plan.Spec.GuardedBy == mine || plan.Spec.GuardedBy == "" || mine == "")
}

func (s share) selects(canary *flaggerv1.Canary) bool {
	return s.selector.Matches(labels.Set(canary.Labels))
}

// wants reports whether a live Canary should be guarded.
func (s share) wants(canary *flaggerv1.Canary) bool {
	asked := policy.Of(canary)
	return s.selects(canary) && ptr.Deref(asked.Enabled, !s.optIn || asked.HandBack || asked.HandBackUnclear)
}
