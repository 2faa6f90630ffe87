package controller

import (
	"context"
	"fmt"
	"slices"
	"time"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/footprint"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// withoutCanary handles a plan whose own Canary is gone. Namesake is a newer Canary of the same name, or nil.
func (r *reconciler) withoutCanary(ctx context.Context, plan *v1alpha1.RevertPlan, namesake *flaggerv1.Canary) (time.Duration, error) {
	if err := r.confirmCanary(ctx, client.ObjectKeyFromObject(plan), namesake); err != nil {
		return 0, err
	}
	app, err := r.loader.Load(ctx, nil, plan.DeepCopy())
	if err != nil {
		return 0, err
	}
	owned, err := app.Owned(ctx)
	if err != nil {
		return 0, err
	}

	switch {
	case namesake != nil && (len(owned) == 0 || targetOf(namesake) == app.TargetRef().String()):
		return 0, r.rebind(ctx, app, plan, namesake)
	case len(owned) > 0:
		return r.handBack(ctx, nil, plan, app.TargetRef())
	case plan.Status.Canary != nil || kube.Deleting(plan):
		return 0, footprint.RemovePlan(ctx, r.client, plan)
	}

	// The plan has never met its Canary: a backup is being restored, and the originals will be needed.
	book := r.ledger(nil, plan)
	plan.Status.Reason = v1alpha1.ReasonCanaryMissing
	plan.Status.Message = "there is no Canary of this name, and nothing is anchored. Delete this plan if no Canary is coming"
	return 0, book.Save(ctx)
}

// rebind gives a plan, with its originals, to a new Canary of the same name.
func (r *reconciler) rebind(ctx context.Context, app *footprint.Footprint, plan *v1alpha1.RevertPlan, heir *flaggerv1.Canary) error {
	if err := r.passObjects(ctx, app, heir); err != nil {
		return err
	}
	// The status goes first: under the new UID, old progress would be taken for the heir's.
	if _, err := kube.PatchStatus(ctx, r.client, plan, func() { plan.Status = v1alpha1.RevertPlanStatus{Copies: plan.Status.Copies} }); err != nil {
		return err
	}
	if _, err := kube.Patch(ctx, r.client, plan, func() { plan.Spec.CanaryUID = heir.UID }); err != nil {
		return err
	}
	r.ledger(heir, plan).Tell(ctx, v1alpha1.ReasonPassedOn, "The plan now belongs to the new Canary of this name")
	return nil
}

// heirOf returns a live Canary of another name that has claimed the target, or nil.
func (r *reconciler) heirOf(ctx context.Context, plan *v1alpha1.RevertPlan, target v1alpha1.Reference) (*flaggerv1.Canary, error) {
	scope := []client.ListOption{client.InNamespace(plan.Namespace)}
	if !r.local {
		scope = append(scope, client.MatchingFields{byTarget: target.String()})
	}
	var canaries flaggerv1.CanaryList
	if err := r.client.List(ctx, &canaries, scope...); err != nil && !kube.Absent(err) {
		return nil, fmt.Errorf("look for other Canaries of %s: %w", target, err)
	}
	for i := range canaries.Items {
		if other := &canaries.Items[i]; other.Name != plan.Name && !kube.Deleting(other) && targetOf(other) == target.String() {
			return other, nil
		}
	}
	return nil, nil
}

// passToHeir ends a hand-back in favour of the Canary that has claimed its target.
func (r *reconciler) passToHeir(ctx context.Context, canary *flaggerv1.Canary, plan *v1alpha1.RevertPlan, heir *flaggerv1.Canary) error {
	// Objects that pass to a Canary which is already gone would be collected.
	if err := r.confirmCanary(ctx, client.ObjectKeyFromObject(heir), heir); err != nil {
		return err
	}
	app, err := r.loader.Load(ctx, canary, plan.DeepCopy())
	if err != nil {
		return err
	}
	if err := r.passOriginals(ctx, plan, heir); err != nil {
		return err
	}
	if err := r.passObjects(ctx, app, heir); err != nil {
		return err
	}
	if err := footprint.LetGo(ctx, r.client, canary); err != nil {
		return err
	}
	if err := footprint.RemovePlan(ctx, r.client, plan); err != nil {
		return err
	}
	r.ledger(heir, plan).Tell(ctx, v1alpha1.ReasonPassedOn, "Canary/%s has claimed %s, and takes over from Canary/%s", heir.Name, targetOf(heir), plan.Name)
	return nil
}

// passObjects stops a hand-back where it stands, and gives what is anchored to heir.
func (r *reconciler) passObjects(ctx context.Context, app *footprint.Footprint, heir *flaggerv1.Canary) error {
	if err := app.Confirm(ctx); err != nil {
		return err
	}
	// Flagger will stop the target, and moves the apex first only if the heir uses the same one.
	if apex := app.Apex; app.Plan.Status.Fence != nil && apex != nil && app.PrimaryServes() && app.Pods.SelectsTarget(apex.Spec.Selector) {
		if _, err := kube.Patch(ctx, r.client, apex, func() { apex.Spec.Selector = app.Pods.PrimarySelector() }); err != nil {
			return err
		}
	}
	if app.Plan.Status.Hold != nil {
		if err := app.LiftHold(ctx); err != nil {
			return err
		}
	}
	return app.EditOwned(ctx, func(obj metav1.Object) { app.PassTo(heir, obj) })
}

// passOriginals copies what the heir came too late to see.
func (r *reconciler) passOriginals(ctx context.Context, plan *v1alpha1.RevertPlan, heir *flaggerv1.Canary) error {
	if len(plan.Spec.Originals) == 0 || !r.wants(heir) {
		return nil
	}
	heirs, err := kube.Find(ctx, r.client, heir.Namespace, heir.Name, &v1alpha1.RevertPlan{})
	if err != nil {
		return err
	}
	if heirs == nil && r.local {
		return nil // No controller will make one.
	}
	if heirs == nil {
		return fmt.Errorf("the plan of Canary/%s: %w", heir.Name, kube.ErrStale) // Its own pass is making it.
	}
	_, err = kube.Patch(ctx, r.client, heirs, func() {
		for _, original := range plan.Spec.Originals {
			if !slices.ContainsFunc(heirs.Spec.Originals, func(known v1alpha1.Original) bool { return known.Reference == original.Reference }) {
				heirs.Spec.Originals = append(heirs.Spec.Originals, original)
			}
		}
	})
	return err
}
