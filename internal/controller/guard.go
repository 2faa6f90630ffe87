package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/canary-revert/revert/internal/footprint"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/ledger"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/revert"
)

// guard readies a live Canary for its deletion. It writes nothing when nothing has changed.
func (r *reconciler) guard(ctx context.Context, canary *flaggerv1.Canary, plan *v1alpha1.RevertPlan) error {
	if _, err := kube.Patch(ctx, r.client, canary, func() { controllerutil.AddFinalizer(canary, v1alpha1.Finalizer) }); err != nil {
		return err
	}
	if plan != nil && kube.Deleting(plan) {
		return footprint.RemovePlan(ctx, r.client, plan) // Its going brings us back to make a new one.
	}
	plan, err := r.syncPlan(ctx, canary, plan)
	if kube.NamespaceTerminating(err) {
		return nil
	}
	if err != nil {
		return err
	}

	book, before := r.ledger(canary, plan), plan.Status
	// Progress on a live Canary's plan was forged or restored, and must not steer a later deletion.
	plan.Status = v1alpha1.RevertPlanStatus{
		Phase: v1alpha1.PhaseGuarded, Canary: plan.Status.Canary, Provider: before.Provider,
		Copies: before.Copies, CopiesOf: before.CopiesOf, PrimaryServiceUID: before.PrimaryServiceUID, Warnings: before.Warnings,
	}
	failure := r.secure(ctx, book, canary, plan)
	if kube.Stale(failure) || kube.Transient(failure) {
		return failure
	}
	if failure != nil {
		plan.Status.Reason = v1alpha1.ReasonStepFailed
		plan.Status.Message = ledger.Printable("not fully guarded: " + failure.Error())
		plan.Status.Warnings = []v1alpha1.Warning{{Reason: plan.Status.Reason, Message: plan.Status.Message}}
	}
	if err := book.Save(ctx); err != nil {
		return errors.Join(failure, err)
	}
	if failure == nil && before.Phase != v1alpha1.PhaseGuarded {
		book.Tell(ctx, v1alpha1.ReasonGuarded, "Deleting this Canary will hand %s back", plan.Spec.Target)
	}
	return failure
}

// secure records the originals and places the anchors.
func (r *reconciler) secure(ctx context.Context, book *ledger.Ledger, canary *flaggerv1.Canary, plan *v1alpha1.RevertPlan) error {
	app, err := r.loader.Load(ctx, canary, plan)
	if err != nil {
		return err
	}
	originals, tooLarge := app.Originals()
	if err := book.Edit(ctx, func() {
		plan.Spec.Originals = originals
		controllerutil.RemoveFinalizer(plan, v1alpha1.Finalizer)
	}); err != nil {
		return err
	}

	plan.Status.Warnings = slices.Concat(policy.For(canary, plan, app.TargetObject(), r.options.Pipeline.Drain).Warnings, app.Warnings())
	for _, name := range tooLarge {
		plan.Status.Warnings = append(plan.Status.Warnings, v1alpha1.Warning{
			Reason:  v1alpha1.ReasonOriginalTooLarge,
			Message: fmt.Sprintf("the spec of %s is over %d KiB and is not kept; a hand-back will derive it", name, footprint.MaxOriginalBytes>>10),
		})
	}
	return app.Anchor(ctx)
}

// syncPlan creates the Canary's plan, or makes it say what the Canary says, whatever was written in it since.
func (r *reconciler) syncPlan(ctx context.Context, canary *flaggerv1.Canary, plan *v1alpha1.RevertPlan) (*v1alpha1.RevertPlan, error) {
	wanted := revert.NewPlan(canary)
	wanted.Spec.GuardedBy = r.options.Selector.String()
	if plan == nil {
		// Just after a release, the cache may still show the Canary but no longer the plan.
		if err := r.confirmCanary(ctx, client.ObjectKeyFromObject(canary), canary); err != nil {
			return nil, err
		}
		return wanted, kube.Create(ctx, r.client, wanted)
	}

	_, err := kube.Patch(ctx, r.client, plan, func() {
		wanted.Spec.Originals = plan.Spec.Originals
		plan.Spec = wanted.Spec
		for key := range policy.Steering(plan.Annotations) {
			delete(plan.Annotations, key)
		}
		maps.Copy(wanted.Annotations, plan.Annotations)
		plan.Annotations = wanted.Annotations
	})
	return plan, err
}

// unguard removes every trace of revert from a live Canary. Plan may be nil.
func (r *reconciler) unguard(ctx context.Context, canary *flaggerv1.Canary, plan *v1alpha1.RevertPlan) error {
	// The anchors go first: with them, a Canary deleted halfway through this would count as vanished.
	if plan != nil {
		app, err := r.loader.Load(ctx, canary, plan)
		if err != nil {
			return err
		}
		if err := app.EditOwned(ctx, app.Unanchor); err != nil {
			return err
		}
	}
	if _, err := kube.Patch(ctx, r.client, canary, func() { controllerutil.RemoveFinalizer(canary, v1alpha1.Finalizer) }); err != nil || plan == nil {
		return err
	}
	if err := footprint.RemovePlan(ctx, r.client, plan); err != nil {
		return err
	}
	r.ledger(canary, plan).Tell(ctx, v1alpha1.ReasonUnguarded, "Deleting this Canary will no longer hand %s back", plan.Spec.Target)
	return nil
}
