package decide

import (
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/snapshot"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// This file decides which ReplicaSets make pods with the label by which the apex selects both copies.

// Labelled reports whether a pod has that label.
func Labelled(pod *corev1.Pod) bool { return pod.Labels[v1alpha1.ServingLabel] != "" }

// MakesLabelled reports whether a ReplicaSet's new pods get it.
func MakesLabelled(set *appsv1.ReplicaSet) bool {
	return set.Spec.Template.Labels[v1alpha1.ServingLabel] != ""
}

// Leaving reports whether a pod is marked as the next to be stopped.
func Leaving(pod *corev1.Pod) bool {
	_, marked := pod.Annotations[v1alpha1.LeavingAnnotation]
	return marked
}

func active(set *appsv1.ReplicaSet) bool { return ptr.Deref(set.Spec.Replicas, 1) > 0 }

// Runs reports whether a ReplicaSet has a Deployment's template, but for the labels that tell it from others and the one of revert's.
func Runs(set *appsv1.ReplicaSet, template *corev1.PodTemplateSpec) bool {
	own := set.Spec.Template.DeepCopy()
	delete(own.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	delete(own.Labels, v1alpha1.ServingLabel)
	return kube.Same(own, template)
}

// Trust says which of a copy's revisions may get traffic, besides those that have it.
type Trust int

// The degrees of trust.
const (
	NoRevision Trust = iota
	CurrentRevision
	AnyRevision
)

// ToLabel returns the ReplicaSets of a copy that must get the label.
func ToLabel(c snapshot.Copy, trust Trust) []*appsv1.ReplicaSet {
	template := c.Template()
	return filter(c.Sets, func(set *appsv1.ReplicaSet) bool {
		serves := slices.ContainsFunc(c.Pods, func(pod *corev1.Pod) bool { return Labelled(pod) && c.SetOf(pod) == set })
		return !MakesLabelled(set) && (active(set) && (serves || trust == AnyRevision) || trust != NoRevision && Runs(set, template))
	})
}

// Settled reports whether a copy's size goes to one ReplicaSet, which makes labelled pods. A paused Deployment
// scales the one that has pods, or else the one of its template. Over several it spreads a change, and may stop pods that serve.
// https://github.com/kubernetes/kubernetes/blob/v1.34.3/pkg/controller/deployment/sync.go
func Settled(c snapshot.Copy) bool {
	scaled := filter(c.Sets, active)
	if len(scaled) == 0 {
		scaled = current(c)
		return len(scaled) > 0 && len(filter(scaled, MakesLabelled)) == len(scaled)
	}
	return len(scaled) == 1 && MakesLabelled(scaled[0])
}

// Split reports whether several of a copy's ReplicaSets ask for pods. Its status does not show one whose pods are refused.
func Split(c snapshot.Copy) bool { return len(filter(c.Sets, active)) > 1 }

func current(c snapshot.Copy) []*appsv1.ReplicaSet {
	template := c.Template()
	return filter(c.Sets, func(set *appsv1.ReplicaSet) bool { return Runs(set, template) })
}

// StaysPaused reports whether a labelled copy must begin no rollout, whose pods would get traffic at once. Only one that is trusted, and not settled, may.
func StaysPaused(c snapshot.Copy, trust Trust) bool {
	return Settled(c) || trust == NoRevision && !slices.ContainsFunc(current(c), MakesLabelled)
}

// RunsUnpromoted reports whether the target has pods that the surviving revision would replace. A new template alone starts none while it is paused.
func RunsUnpromoted(app *snapshot.Snapshot, revision Revision) bool {
	target := app.Sides.Target
	return !revision.Unchanged() && revision.Template != nil && slices.ContainsFunc(target.Sets, func(set *appsv1.ReplicaSet) bool {
		// A ReplicaSet that asks for no pods may have yet to stop them.
		runs := slices.ContainsFunc(target.Pods, func(pod *corev1.Pod) bool { return !kube.Deleting(pod) && target.SetOf(pod) == set })
		return (active(set) || runs) && !Runs(set, revision.Template)
	})
}

// ShowsRoll reports whether the cluster shows a roll that has not been undone.
func ShowsRoll(app *snapshot.Snapshot) bool { return rolledFrom(app) > 0 || app.AnyApexOnBoth() }

// TouchedByRoll reports whether a roll has paused or labelled a workload, and has not undone that.
func TouchedByRoll(obj client.Object) bool {
	return obj.GetLabels()[v1alpha1.WasPausedLabel] != "" || kube.PodTemplate(obj).Labels[v1alpha1.ServingLabel] != ""
}

// rolledFrom returns the primary's size before a roll. The target has a copy of that note, since a plan that is stripped takes the primary with it.
func rolledFrom(app *snapshot.Snapshot) int32 {
	var note string
	if app.Primary != nil && IsDeployment(app.Primary) {
		note = app.Primary.Object().GetAnnotations()[v1alpha1.SizeAnnotation]
	}
	if note == "" && app.Target != nil && !app.CanaryLives() {
		note = app.Target.Object().GetLabels()[v1alpha1.SizeAnnotation]
	}
	pods, _ := strconv.ParseUint(note, 10, 16) // It is 0 for none.
	return int32(pods)
}

// RecoverRolling returns the progress that the cluster shows, and the primary's former size, for a plan that has lost its own.
func RecoverRolling(app *snapshot.Snapshot) (rolling *v1alpha1.Rolling, peak int32) {
	rolling = &v1alpha1.Rolling{Direction: v1alpha1.DirectionToTarget, Begun: true, Why: "it was rolling before its plan was lost"}
	if app.Primary != nil && !app.AnyApexOnBoth() && (app.Primary.Size() == 0 || keptOnTarget(app) != nil && app.ApexOnTarget()) {
		rolling.Direction = v1alpha1.DirectionOnTarget
	}
	if peak = rolledFrom(app); peak == 0 {
		peak = max(app.Plan.Status.PrimaryPeak, int32(app.Endpoints.Apex.Len()))
	}
	return rolling, peak
}
