// Package webhook keeps a Service's selector where another writer would point it at pods that cannot take the traffic.
// No controller can answer such a write before the endpoints are withdrawn. The webhook admits the rest of it, and never refuses.
package webhook

import (
	"context"
	"fmt"
	"slices"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/decide"
	"github.com/canary-revert/revert/internal/flagger"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/mend"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/internal/snapshot"
	"github.com/canary-revert/revert/internal/workload"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// Reviewer gathers what the decision needs. It only reads.
type Reviewer struct {
	// Reader's cache must have the index of package mend.
	Reader snapshot.Reader
	Clock  clock.PassiveClock
	// Mine tells this controller's applications by the selector that a plan or a receipt notes.
	Mine func(guardedBy string) bool
}

// Review returns why a write must leave the selector as it is, or "". That answer stands even beside an error.
func (r Reviewer) Review(ctx context.Context, w Write) (whyKept string, err error) {
	if !w.Concerns() || w.After.Spec.Type == corev1.ServiceTypeExternalName {
		return "", nil
	}
	// A merge leaves the label in, beside the user's own. A slow sync brings it back when no pod has it, and perhaps no plan is left.
	if w.After.Spec.Selector[v1alpha1.ServingLabel] != "" {
		return "only a hand-back that rolls chooses the pods with the label " + v1alpha1.ServingLabel, nil
	}
	apps, err := r.applications(ctx, w)
	for _, app := range apps {
		if whyKept, err = r.review(ctx, w, app); whyKept != "" {
			break
		}
	}
	return whyKept, err
}

// review lets the cache decide for the side that serves, which takes no time. Any other answer comes from the API server.
func (r Reviewer) review(ctx context.Context, w Write, app *snapshot.Snapshot) (string, error) {
	// A cache may not show the primary of Flagger's takeover yet, and to hold that up is an outage.
	byFlagger := flagger.Wrote(w.After, "selector") && app.Pods().NamesPrimary(w.After.Spec.Selector)
	if why := whyKeep(w, app, evidence{}); why != "" && !byFlagger {
		return why, nil
	}
	leavesPrimary := app.ApexBorrowed() && readyPods(app, w.Before.Spec.Selector) > 0 && app.Pods().SelectsTarget(w.After.Spec.Selector)
	// A target that has the apex's traffic is fit for another Service's too, and a hand-back may be waiting for that write.
	if apex, _ := kube.Find(ctx, r.Reader.Cached, app.Plan.Namespace, app.Spec.Service, &corev1.Service{}); apex != nil && apex.Name != w.Before.Name {
		leavesPrimary = leavesPrimary && !app.Pods().SelectsTarget(apex.Spec.Selector)
	}
	found, err := r.lookAgain(ctx, w, app)
	switch {
	case err == nil:
		return whyKeep(w, app, found), nil
	case leavesPrimary:
		return fmt.Sprintf("it could not be checked in time whether %s can take the traffic", app.Spec.Target), err
	default:
		return "", err
	}
}

// applications returns those of this controller whose primary a write is about: the guarded ones, or else those that have been handed back.
// Nobody would ever move the Service of any other, so its selector is left to its writers.
func (r Reviewer) applications(ctx context.Context, w Write) (apps []*snapshot.Snapshot, err error) {
	cached, namespace := r.Reader.Cached, w.Before.Namespace
	var plans v1alpha1.RevertPlanList
	if err := cached.List(ctx, &plans, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	for i := range plans.Items {
		app := r.application(w, &plans.Items[i])
		if !r.Mine(app.Spec.GuardedBy) {
			continue
		}
		if err := readWorkloads(ctx, cached, app); err != nil {
			return nil, err
		}
		if !concerns(w, app) {
			continue
		}
		canary, err := kube.Find(ctx, cached, namespace, app.Plan.Name, &flaggerv1.Canary{})
		if err != nil {
			return nil, err
		}
		if apps = append(apps, app); canary != nil && canary.UID == app.Spec.CanaryUID {
			app.Canary = canary
		}
	}
	if len(apps) > 0 {
		return apps, nil
	}

	targets, err := mend.Find(ctx, cached, namespace, w.Before.Name)
	for _, target := range targets {
		if pods := workload.Wrap(target); pods != nil && r.Mine(mend.ReceiptOn(target).GuardedBy) && mend.WrittenBack(w.After.Spec.Selector, pods) {
			app := r.application(w, &v1alpha1.RevertPlan{
				ObjectMeta: metav1.ObjectMeta{Namespace: namespace}, Spec: v1alpha1.RevertPlanSpec{Target: kube.ReferenceTo(target)},
			})
			// With the primary gone, only the selector shows by which label Flagger went.
			app.PrimaryService = primaryServiceOf(w.After.Spec.Selector, pods)
			if err := readWorkloads(ctx, cached, app); err != nil {
				return nil, err
			}
			apps = append(apps, app)
		}
	}
	return apps, err
}

func primaryServiceOf(selector map[string]string, target workload.Workload) *corev1.Service {
	for key, value := range target.Selector().MatchLabels {
		if selector[key] == value+flagger.PrimarySuffix {
			return &corev1.Service{Spec: corev1.ServiceSpec{Selector: map[string]string{key: selector[key]}}}
		}
	}
	return nil
}

func (r Reviewer) application(w Write, plan *v1alpha1.RevertPlan) *snapshot.Snapshot {
	return &snapshot.Snapshot{Plan: plan, Spec: plan.Spec, Apex: w.Before, Settings: r.Reader.Settings}
}

// concerns leaves out Flagger's own two Services, whose selectors are Flagger's to set.
func concerns(w Write, app *snapshot.Snapshot) bool {
	if name := w.Before.Name; name != app.Spec.Service && flagger.HasSuffix(name) && (flagger.ApexOf(name) == app.Spec.Service || snapshot.OwnedByACanary(w.Before)) {
		return false
	}
	return slices.ContainsFunc([]*corev1.Service{w.Before, w.After}, func(service *corev1.Service) bool {
		return app.Pods().NamesPrimary(service.Spec.Selector) || kube.Selects(app.SelectorOfBoth(), service.Spec.Selector)
	})
}

func readWorkloads(ctx context.Context, reader client.Reader, app *snapshot.Snapshot) error {
	sides := []*workload.Workload{&app.Target, &app.Primary}
	for i, suffix := range []string{"", flagger.PrimarySuffix} {
		side := workload.New(app.Spec.Target.Kind)
		if side == nil {
			return nil
		}
		found, err := kube.Find(ctx, reader, app.Plan.Namespace, app.Spec.Target.Name+suffix, side.Object())
		if err != nil {
			return err
		}
		if *sides[i] = nil; found != nil && !kube.Deleting(found) {
			*sides[i] = side
		}
	}
	return nil
}

// lookAgain reads the workloads from the API server, and as much evidence as the new selector calls for.
func (r Reviewer) lookAgain(ctx context.Context, w Write, app *snapshot.Snapshot) (found evidence, err error) {
	if err := readWorkloads(ctx, r.Reader.Live, app); err != nil {
		return found, err
	}
	switch selector := w.After.Spec.Selector; {
	case app.Pods().Foreign(selector):
		var pods corev1.PodList
		err = r.Reader.Live.List(ctx, &pods, client.InNamespace(app.Plan.Namespace), client.MatchingLabels(selector))
		found.nobodyElse = !slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return kube.PodReady(&pod) && !kube.Deleting(&pod) })
	// Once it is handed back, the target's revision is the user's own.
	case app.Pods().SelectsTarget(selector) && app.Target != nil && app.Primary != nil && app.Target.Size() > 0 && !handedBack(app):
		var about snapshot.Evidence
		if about, err = r.Reader.Evidence(ctx, app, r.Clock.Now()); err == nil {
			asked := policy.For(app.Canary, app.Plan, app.Target.Object(), 0).Revision
			found.unpromoted = app.Target.Mixed() || !decide.RevisionOf(app, about, asked, false).Unchanged()
		}
	}
	return found, err
}
