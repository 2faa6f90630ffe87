package scaler

import (
	"cmp"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// A pin is a hold that keeps an autoscaler from adding pods too. A rolling hand-back has no room for them.

// PlanPin is Plan for Pin.
func PlanPin(s Scaler, hold *v1alpha1.Hold, size int32) *v1alpha1.Hold {
	hold = Plan(s, hold, size)
	hold.ScaleUp = cmp.Or(hold.ScaleUp, s.growth())
	return hold
}

// Pin edits the autoscaler to leave a workload of size pods as it is. Size is at least 1.
func Pin(s Scaler, size int32) {
	s.holdAt(&size)
	s.stopGrowth()
}

// Unpin edits the autoscaler from a pin to a plain hold. Hold may be nil.
func Unpin(s Scaler, hold *v1alpha1.Hold) {
	if setting := usersGrowth(s, hold); setting != nil {
		s.allowGrowth(*setting)
	}
}

// Rest is Lift for a workload that has no pods, and must get none. It leaves the autoscaler as Flagger does an idle target's.
func Rest(s Scaler, hold *v1alpha1.Hold) {
	Lift(s, hold)
	s.rest()
}

func usersGrowth(s Scaler, hold *v1alpha1.Hold) *string {
	if hold == nil || hold.Autoscaler != kube.ReferenceTo(s.Object()) {
		return nil
	}
	return hold.ScaleUp
}
