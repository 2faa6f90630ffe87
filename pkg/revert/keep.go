package revert

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/canary-revert/revert/internal/footprint"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// keep is the release for a Canary that stays. It removes nothing, and leaves the plan Done.
func keep(ctx context.Context, p *Pass) (Result, error) {
	status := &p.Plan.Status
	if p.outcome == v1alpha1.OutcomeTargetGone {
		return Blocked(v1alpha1.ReasonTargetMissing, fmt.Sprintf(
			"%s is gone, so there is nothing to hand back to. Create it, or delete the Canary", p.Plan.Spec.Target)), nil
	}
	if status.Receipt == nil {
		receipt, err := p.leaveReceipt(ctx)
		if err != nil {
			return Result{}, err
		}
		if err := p.app.LiftHold(ctx); err != nil {
			return Result{}, err
		}
		status.Receipt, status.Hold = receipt, nil
	}

	news := p.ledger.Stored().Receipt == nil
	status.Waits = nil
	p.ledger.Report(p.now(), v1alpha1.PhaseDone, StepRelease, v1alpha1.Reason(p.outcome),
		fmt.Sprintf("%s is handed back. The Canary is kept, suspended, with its primary", p.Plan.Spec.Target))
	if err := p.ledger.Save(ctx); err != nil {
		return Result{}, err
	}
	if news {
		p.ledger.Tell(ctx, status.Reason, "%s", status.Message)
	}
	return Done(), p.ledger.Edit(ctx, func() { controllerutil.RemoveFinalizer(p.Plan, v1alpha1.Finalizer) })
}

// recallKept takes the receipt from the target if the plan is new, as after a restore from backup.
// The steps would otherwise run again, and set aside every release that the user has made since.
func (p *Pass) recallKept() {
	status, target := &p.Plan.Status, p.app.TargetObject()
	if status.Fence != nil || status.Receipt != nil || target == nil || p.Canary == nil || !p.Canary.Spec.Suspend {
		return
	}
	if receipt := footprint.ReceiptOn(target); receipt != nil && receipt.Kept && receipt.Canary == p.Plan.Name {
		status.Receipt = &v1alpha1.Receipt{At: receipt.At, Outcome: v1alpha1.OutcomeHandedBack, Canary: receipt.Canary, Kept: true}
	}
}
