package scaler

import (
	"cmp"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// A pin is a hold that keeps an autoscaler from adding pods too. A rolling hand-back has no room for them.

// PlanPin is Plan for Pin.
func PlanPin(s Scaler, hold *v1alpha1.Hold, size int32) *v1alpha1.Hold {
	hold = PlanFloor(s, Plan(s, hold, size))
	hold.ScaleUp = cmp.Or(hold.ScaleUp, s.setting(up))
	return hold
}

// Pin edits the autoscaler to leave a workload of size pods as it is. Size is at least 1.
func Pin(s Scaler, hold *v1alpha1.Hold, size int32) { s.pin(size, usersValue(s, hold)) }

// Unpin edits the autoscaler from a pin to a plain hold. Hold may be nil.
func Unpin(s Scaler, hold *v1alpha1.Hold) {
	if setting := recordOf(s, hold).ScaleUp; setting != nil {
		s.enable(up, *setting)
	}
}

// Rest is Lift for a workload that has no pods, and must get none. It leaves the autoscaler as Flagger does an idle target's.
func Rest(s Scaler, hold *v1alpha1.Hold) {
	Lift(s, hold)
	s.rest()
}
