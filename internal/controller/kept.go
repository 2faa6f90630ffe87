package controller

import (
	"context"
	"fmt"
	"time"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"

	"github.com/canary-revert/revert/internal/footprint"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/revert"
)

// refuseShared blocks the hand-back of a live Canary whose target another one has too: the other would undo every step.
func (r *reconciler) refuseShared(ctx context.Context, canary, other *flaggerv1.Canary, plan *v1alpha1.RevertPlan) error {
	book := r.ledger(canary, plan)
	book.Report(time.Now(), v1alpha1.PhaseBlocked, revert.StepFence, v1alpha1.ReasonTargetClaimed,
		fmt.Sprintf("Canary/%s has %s as its target too. Delete one of the two", other.Name, plan.Spec.Target))
	news := book.Stored().Reason != v1alpha1.ReasonTargetClaimed
	if err := book.Save(ctx); err != nil {
		return err
	}
	if news {
		book.Warn(ctx, plan.Status.Reason, "%s", plan.Status.Message)
	}
	return nil
}

// giveBack calls off the hand-back of a live Canary. Flagger's next run moves the traffic to the primary.
// The plan's progress must be cleared only afterwards, since it is what brings an interrupted call back here.
func (r *reconciler) giveBack(ctx context.Context, canary *flaggerv1.Canary, plan *v1alpha1.RevertPlan) error {
	book := r.ledger(canary, plan)
	app, err := r.loader.Load(ctx, canary, plan)
	if err != nil {
		return err
	}
	if err := app.Confirm(ctx); err != nil {
		return err
	}
	// The user may have edited the Service and the routes since, and Flagger is about to overwrite them.
	if err := book.Edit(ctx, func() { plan.Spec.Originals, _ = app.Originals() }); err != nil {
		return err
	}
	if plan.Status.Hold != nil {
		if err := app.LiftHold(ctx); err != nil {
			return err
		}
	}
	if target := app.TargetObject(); target != nil && footprint.ReceiptOn(target) != nil {
		if _, err := kube.Patch(ctx, r.client, target, func() { kube.Unannotate(target, v1alpha1.ReceiptAnnotation) }); err != nil {
			return err
		}
	}
	changed, err := kube.Patch(ctx, r.client, canary, func() { canary.Spec.Suspend = canary.Spec.Suspend && !plan.Status.Fence.Resume })
	if changed {
		book.Tell(ctx, v1alpha1.ReasonGivenBack, "Resumed the Canary, so that Flagger has %s again", plan.Spec.Target)
	}
	return err
}
