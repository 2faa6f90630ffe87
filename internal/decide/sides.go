package decide

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/canary-revert/revert/internal/snapshot"
	"github.com/canary-revert/revert/internal/workload"
)

// This file decides which side, the primary or the target, can carry the traffic.

// primaryPods counts the primary's ready pods, less those that it is about to stop.
func primaryPods(app *snapshot.Snapshot) int32 {
	if app.Primary == nil {
		return 0
	}
	return min(app.Primary.ReadyPods(), app.Primary.Size())
}

func targetPods(app *snapshot.Snapshot) int32 {
	if app.Target == nil {
		return 0
	}
	return app.Target.ReadyPods()
}

// fullSize is how many ready pods the target needs. The nodes decide for a DaemonSet, and one that is down for the primary is excused.
func fullSize(app *snapshot.Snapshot, size int32) int32 {
	if _, isDaemonSet := app.Target.Object().(*appsv1.DaemonSet); !isDaemonSet {
		return size
	}
	if app.PrimaryServes() {
		return max(1, min(app.Target.Size(), app.Primary.ReadyPods()))
	}
	return app.Target.Size()
}

// AtFullSize reports whether the target has as many ready pods as it needs.
func AtFullSize(app *snapshot.Snapshot, size int32) bool {
	return app.Target.ReadyPods() >= fullSize(app, size)
}

// Shortfall describes a target that is not at its full size.
func Shortfall(app *snapshot.Snapshot, size int32) string {
	return fmt.Sprintf("%d of its %d pods were ready", app.Target.ReadyPods(), fullSize(app, size))
}

// Weakened reports whether the target lacks more ready pods than its own rollout strategy tolerates.
func Weakened(app *snapshot.Snapshot, size int32) bool {
	// Until it has taken over from the primary, it is held only to the size that it asks for.
	if app.Plan.Status.PrimaryPeak == 0 || !app.ApexOnTarget() {
		size = app.Target.Size()
	}
	needed := fullSize(app, size)
	return app.Target.ReadyPods() < max(1, needed-tolerance(app.Target, needed))
}

// ReplacesAllAtOnce reports whether a new template may stop all of the target's pods before a new one is ready.
func ReplacesAllAtOnce(app *snapshot.Snapshot, size int32) bool {
	if deployment, is := app.Target.Object().(*appsv1.Deployment); is && deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return true
	}
	size = fullSize(app, size)
	return tolerance(app.Target, size) >= size
}

// tolerance is a workload's maxUnavailable, in pods. One that has no rolling update tolerates none.
func tolerance(w workload.Workload, size int32) int32 {
	var unavailable *intstr.IntOrString
	var roundUp bool
	switch obj := w.Object().(type) {
	case *appsv1.Deployment:
		if update := obj.Spec.Strategy.RollingUpdate; update != nil {
			unavailable = update.MaxUnavailable
		}
	case *appsv1.DaemonSet:
		if update := obj.Spec.UpdateStrategy.RollingUpdate; update != nil {
			unavailable, roundUp = update.MaxUnavailable, true
		}
	}
	pods, _ := intstr.GetScaledValueFromIntOrPercent(unavailable, int(size), roundUp) // It is 0 for nil.
	return int32(pods)
}

// PrimaryHealthier reports whether the primary has more ready pods than the target.
func PrimaryHealthier(app *snapshot.Snapshot) bool { return primaryPods(app) > targetPods(app) }

// PrimaryCanCarry reports whether the traffic would lose no capacity by going to the primary.
func PrimaryCanCarry(app *snapshot.Snapshot) bool {
	// The EndpointSlices may list pods that the target's status does not count yet.
	serving := max(targetPods(app), int32(app.Endpoints.Target.Len()))
	return primaryPods(app) >= max(1, min(PrimarySize(app), serving))
}

// AvailableSince is when a Deployment last came back within its tolerance, or zero. It shows a dip that no pass has seen.
func AvailableSince(target workload.Workload) time.Time {
	if deployment, is := target.Object().(*appsv1.Deployment); is {
		for _, condition := range deployment.Status.Conditions {
			if condition.Type == appsv1.DeploymentAvailable && condition.Status == corev1.ConditionTrue {
				return condition.LastTransitionTime.Time
			}
		}
	}
	return time.Time{}
}
