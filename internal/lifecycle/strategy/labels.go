package strategy

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/canary-revert/revert/internal/decide"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/lifecycle/pass"
	"github.com/canary-revert/revert/internal/lifecycle/steps"
	"github.com/canary-revert/revert/internal/reasons"
	"github.com/canary-revert/revert/internal/routing"
	"github.com/canary-revert/revert/internal/snapshot"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// This file has the apex lead to both copies, by a label that their pods are born with. So it needs no controller to stay that way.
// A Deployment's template gains or loses the label without a rollout if it is paused, and its ReplicaSet's template does the same.
// It stays paused in between, since a new template would start pods that get traffic at once.

// labelLag separates changes to two kinds of object that one controller watches apart, and must see in their order.
const labelLag = 5 * time.Second

// lowestCost makes a pod the first that its ReplicaSet stops.
var lowestCost = strconv.Itoa(-math.MaxInt32)

// joinCopies has every apex select the label, which changes no endpoint at first. Trust is that in the target's revisions.
func joinCopies(ctx context.Context, p *pass.Pass, trust decide.Trust) error {
	app := p.App
	if err := cmp.Or(app.Unread.Sides, app.Unread.Endpoints, p.Record.StoreFirst(ctx)); err != nil {
		return err
	}
	primary := primarySide(p).label(ctx, decide.AnyRevision)
	if primary != nil && pass.HaltOf(primary) == nil {
		return primary
	}
	if err := cmp.Or(targetSide(p).label(ctx, trust), primary); err != nil {
		return err
	}
	if err := admit(ctx, p); err != nil {
		return err
	}
	if !decide.EachApex(app, (*snapshot.Snapshot).ApexOnBoth) {
		if err := p.Pause(&p.Rolling().LabelledAt, labelLag, rollingReason(p),
			"letting the pods' labels spread for %s, before the Service selects them", labelLag); err != nil && app.Endpoints.Apex.Len() > 0 {
			return err
		}
		p.Rolling().JoinedAt = nil
	}
	p.Rolling().Begun = true
	if err := pass.EachEntrance(selectBoth)(ctx, p); err != nil {
		return err
	}
	p.Start(&p.Rolling().JoinedAt)
	// A route that has moved to the apex is left alone: App Mesh's names the canary's node even then.
	return steps.DivertRoutes(ctx, p, routing.Unmoved)
}

// label has a copy make its pods with the label.
func (s side) label(ctx context.Context, trust decide.Trust) error {
	p, deployment, sets := s.pass, s.deployment(), decide.ToLabel(s.Copy, trust)
	if _, err := s.write(ctx, deployment, func() {
		if deployment.Spec.Template.Labels[v1alpha1.ServingLabel] == "" {
			s.pause()
			maps.Copy(deployment.Spec.Template.Labels, p.App.SelectorOfBoth())
		}
		if size := strconv.Itoa(int(max(p.Size.Peak, p.Status().PrimaryPeak, 1))); s.Workload == p.App.Primary {
			kube.Annotate(deployment, v1alpha1.SizeAnnotation, size)
		} else if deployment.Labels[v1alpha1.WasPausedLabel] != "" {
			deployment.Labels[v1alpha1.SizeAnnotation] = size
		}
	}); err != nil {
		return err
	}
	// A controller that saw the ReplicaSet change before the pause would make another.
	if deployment.Status.ObservedGeneration < deployment.Generation && (len(sets) > 0 || !decide.Settled(s.Copy) && deployment.Spec.Paused) {
		return p.HaltAs(pass.Halt{Effect: reasons.Waits, Reason: rollingReason(p), Message: "the controller of " + kube.Describe(deployment) + " has not seen its pause yet"})
	}
	for _, set := range sets {
		if err := p.Edit(ctx, set, func() { maps.Copy(set.Spec.Template.Labels, p.App.SelectorOfBoth()) }); err != nil {
			return err
		}
	}
	_, err := s.write(ctx, deployment, func() { deployment.Spec.Paused = decide.StaysPaused(s.Copy, trust) || s.wasPaused() })
	return err
}

// pause edits the Deployment to be paused, and to say whether it was.
func (s side) pause() {
	deployment := s.deployment()
	if deployment.Labels[v1alpha1.WasPausedLabel] == "" {
		metav1.SetMetaDataLabel(&deployment.ObjectMeta, v1alpha1.WasPausedLabel, strconv.FormatBool(deployment.Spec.Paused))
	}
	deployment.Spec.Paused = true
}

func (s side) wasPaused() bool { return s.deployment().Labels[v1alpha1.WasPausedLabel] == "true" }

// admit labels the pods that were made before their ReplicaSet had the label, and those that were to leave and are needed after all.
func admit(ctx context.Context, p *pass.Pass) error {
	roll := rollOf(p)
	pods := slices.Concat(roll.Old.Join, roll.New.Join)
	if !p.App.AnyApexOnBoth() && slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return !decide.Leaving(pod) }) {
		p.Rolling().LabelledAt = nil
	}
	if len(pods) > 0 {
		p.Rolling().JoinedAt = nil
	}
	for _, pod := range pods {
		p.Moved = true
		if err := p.Record.StoreFirst(ctx); err != nil {
			return err
		}
		if err := p.Edit(ctx, pod, func() {
			maps.Copy(pod.Labels, p.App.SelectorOfBoth())
			unmarkLeaving(pod)
		}); err != nil {
			return err
		}
	}
	p.Start(&p.Rolling().LabelledAt)
	return nil
}

// withdraw takes the label from pods, and makes them the next to be stopped.
func withdraw(ctx context.Context, p *pass.Pass, pods []*corev1.Pod) error {
	for _, pod := range pods {
		if _, err := p.MoveTraffic(ctx, pod, func() {
			if delete(pod.Labels, v1alpha1.ServingLabel); !decide.Leaving(pod) {
				kube.Annotate(pod, v1alpha1.LeavingAnnotation, pod.Annotations[corev1.PodDeletionCost])
			}
			kube.Annotate(pod, corev1.PodDeletionCost, lowestCost)
		}); err != nil {
			return err
		}
	}
	return nil
}

// unmarkLeaving edits a pod to have its former deletion cost.
func unmarkLeaving(pod *corev1.Pod) {
	switch former, marked := pod.Annotations[v1alpha1.LeavingAnnotation]; {
	case !marked || pod.Annotations[corev1.PodDeletionCost] != lowestCost:
	case former == "":
		kube.Unannotate(pod, corev1.PodDeletionCost)
	default:
		kube.Annotate(pod, corev1.PodDeletionCost, former)
	}
	kube.Unannotate(pod, v1alpha1.LeavingAnnotation)
}

// selectBoth has the apex select the label alone. It gets its ports too, since the routes move to it next.
func selectBoth(ctx context.Context, p *pass.Pass) error {
	app := p.App
	if !decide.LeadsToACopy(app) {
		return nil
	}
	if err := steps.RememberSelector(ctx, p); err != nil {
		return err
	}
	changed, err := steps.RewriteApex(ctx, p, "select the pods of both copies", steps.UsersApex(app), steps.BorrowApex(app, app.SelectorOfBoth()))
	if changed {
		p.Record.Tell(ctx, v1alpha1.ReasonServiceShared, "%s selects the pods that serve, of both copies", kube.Describe(app.Apex))
	}
	return err
}

// removeLabel leaves nothing of the label, once no apex selects it, and ends the pause.
func removeLabel(ctx context.Context, p *pass.Pass) error {
	app, sides := p.App, []side{primarySide(p), targetSide(p)}
	pods, err := p.Reader.Touched(ctx, app)
	if err = cmp.Or(app.Unread.Sides, err); err != nil {
		return err
	}
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !decide.Labelled(pod) && !decide.Leaving(pod) })
	sides = slices.DeleteFunc(sides, func(s side) bool {
		return s.Workload == nil || s.deployment().Labels[v1alpha1.WasPausedLabel] == "" && !s.labelled()
	})
	// A cache may still show the apex as it was before it selected the label, or a copy as it was before its pause.
	if err := p.Reader.Confirm(ctx, app); err != nil || len(pods)+len(sides) == 0 {
		return err
	}
	for _, s := range sides {
		if err := s.unlabel(ctx); err != nil {
			return err
		}
	}
	if err := p.Pause(&p.Status().LabelUnusedAt, labelLag, v1alpha1.ReasonDraining,
		"letting the Service's selector spread for %s, before the pods lose their labels", labelLag); err != nil {
		return err
	}
	for _, pod := range pods {
		if err := p.Edit(ctx, pod, func() {
			delete(pod.Labels, v1alpha1.ServingLabel)
			unmarkLeaving(pod)
		}); kube.IgnoreAbsent(err) != nil {
			return err
		}
	}
	for _, s := range sides {
		deployment := s.deployment()
		if _, err := s.write(ctx, deployment, func() {
			deployment.Spec.Paused = s.wasPaused()
			delete(deployment.Labels, v1alpha1.WasPausedLabel)
			delete(deployment.Labels, v1alpha1.SizeAnnotation)
		}); err != nil {
			return err
		}
	}
	return nil
}

// EndLostRoll takes the label and the pause off a target whose plan and primary are gone.
func EndLostRoll(ctx context.Context, p *pass.Pass) error {
	if !decide.TouchedByRoll(p.App.Target.Object()) {
		return nil
	}
	return removeLabel(ctx, p)
}

func (s side) labelled() bool {
	return s.deployment().Spec.Template.Labels[v1alpha1.ServingLabel] != "" || slices.ContainsFunc(s.Sets, decide.MakesLabelled)
}

// unlabel comes a while before the pause ends, so that the Deployment's controller has seen both changes by then.
func (s side) unlabel(ctx context.Context) error {
	p, deployment := s.pass, s.deployment()
	if !s.labelled() {
		return nil
	}
	p.Status().LabelUnusedAt = nil
	if err := p.Record.StoreFirst(ctx); err != nil {
		return err
	}
	if _, err := s.write(ctx, deployment, func() {
		s.pause()
		delete(deployment.Spec.Template.Labels, v1alpha1.ServingLabel)
	}); err != nil {
		return err
	}
	for _, set := range s.Sets {
		if err := p.Edit(ctx, set, func() {
			delete(set.Spec.Template.Labels, v1alpha1.ServingLabel)
			kube.Unannotate(set, v1alpha1.RetriedAnnotation)
		}); kube.IgnoreAbsent(err) != nil {
			return err
		}
	}
	return nil
}
