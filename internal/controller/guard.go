package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/canary-revert/revert/internal/footprint"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/ledger"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/revert"
)

// ErrNoCRD means that a plan cannot be stored.
var ErrNoCRD = errors.New("the cluster does not serve RevertPlans: install the CRD, or let revert run do so")

// guard readies a live Canary for its deletion. It writes nothing when nothing has changed.
func (r *reconciler) guard(ctx context.Context, canary *flaggerv1.Canary, plan *v1alpha1.RevertPlan) error {
	if plan != nil && plan.Status.Fence != nil {
		if err := r.giveBack(ctx, canary, plan); err != nil {
			return err
		}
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
	// A provider that was not enabled must not leave the primary without its anchor.
	app, unread := r.loader.Load(ctx, canary, plan)
	if app == nil {
		return unread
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
	return cmp.Or(app.Anchor(ctx), unread)
}

// syncPlan creates the Canary's plan, or makes it say what the Canary says, whatever was written in it since.
func (r *reconciler) syncPlan(ctx context.Context, canary *flaggerv1.Canary, plan *v1alpha1.RevertPlan) (*v1alpha1.RevertPlan, error) {
	wanted := revert.NewPlan(canary)
	if wanted.Spec.GuardedBy = r.options.Selector.String(); r.local {
		if wanted.Spec.GuardedBy = byHand; plan != nil {
			wanted.Spec.GuardedBy = plan.Spec.GuardedBy
		}
	}
	if plan == nil {
		// Just after a release, the cache may still show the Canary but no longer the plan.
		if err := r.confirmCanary(ctx, client.ObjectKeyFromObject(canary), canary); err != nil {
			return nil, err
		}
		return wanted, r.createPlan(ctx, canary, wanted)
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

// createPlan tells the Canary of a refusal, since there is no plan to show it.
func (r *reconciler) createPlan(ctx context.Context, canary *flaggerv1.Canary, plan *v1alpha1.RevertPlan) error {
	err := kube.Create(ctx, r.client, plan)
	if err == nil || apierrors.IsAlreadyExists(err) || kube.Transient(err) || kube.NamespaceTerminating(err) {
		return err
	}
	if kube.Absent(err) {
		err = ErrNoCRD
	}
	if recorder := r.options.Pipeline.Recorder; recorder != nil {
		recorder.Event(canary, corev1.EventTypeWarning, string(v1alpha1.ReasonPlanRefused), ledger.Printable("A deletion waits until there is a plan: "+err.Error()))
	}
	return err
}

// unguard removes every trace of revert from a live Canary. Plan may be nil.
func (r *reconciler) unguard(ctx context.Context, canary *flaggerv1.Canary, plan *v1alpha1.RevertPlan) error {
	// A hand-back that is half done would be left with nobody to finish it or call it off.
	if plan != nil && plan.Status.Fence != nil && (plan.Status.Receipt == nil || !policy.Of(canary).HandsBackAlive(plan)) {
		if err := r.giveBack(ctx, canary, plan); err != nil {
			return err
		}
	}
	// The anchors go first: with them, a Canary deleted halfway through this would count as vanished.
	if plan != nil {
		// The collector drops the anchor from a route that cannot be read.
		app, err := r.loader.Load(ctx, canary, plan)
		if app == nil {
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
