package scaler

import (
	"cmp"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// A floor is a hold that only disables scaling down. Manifests seldom state that setting, so
// Flux and Argo CD leave it alone, and the workload can still grow.

// TakesFloor reports whether an autoscaler can be held by a floor. KEDAHasFloors is what that function has found.
func TakesFloor(s Scaler, hold *v1alpha1.Hold, kedaHasFloors bool) bool {
	_, isScaledObject := s.(scaledObject)
	// A count at which the user has paused KEDA would overrule the floor.
	return !isScaledObject || kedaHasFloors && usersValue(s, hold) == nil
}

// PlanFloor is Plan for Floor.
func PlanFloor(s Scaler, hold *v1alpha1.Hold) *v1alpha1.Hold {
	hold = recordOf(s, hold)
	hold.ScaleDown = cmp.Or(hold.ScaleDown, s.setting(down))
	return hold
}

// Floor edits the autoscaler to remove no pods. It ends Flagger's pause, and any hold by a count.
func Floor(s Scaler, hold *v1alpha1.Hold) {
	s.holdAt(usersValue(s, hold))
	s.disable(down)
}
