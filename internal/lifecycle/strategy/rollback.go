package strategy

import (
	"context"
	"slices"

	"github.com/canary-revert/revert/internal/decide"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/lifecycle/pass"
	"github.com/canary-revert/revert/internal/lifecycle/steps"
	"github.com/canary-revert/revert/internal/snapshot"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// This file makes the primary whole again, for every way out of a hand-back that rolls.

// UndoRoll begins a way out. It is never cut short: where it cannot go on, both copies serve, and the plan stays.
var UndoRoll = slices.Concat(
	pass.Named(pass.Shield, func(ctx context.Context, p *pass.Pass) error {
		if !p.Rolls() {
			return nil
		}
		return undoRoll(ctx, p)
	}),
	pass.Optional(pass.Shield, pass.EachEntrance(steps.CoolRoutes)),
)

func undoRoll(ctx context.Context, p *pass.Pass) error {
	if err := p.App.Unread.Sides; err != nil {
		return err
	}
	return p.Run(ctx, rollBack, pass.EachEntrance(selectOne), removeLabel, steps.UnpinScaler, steps.LiftPrimaryHold, forgetRoll)
}

// startOver is UndoRoll for a hand-back that goes on afterwards. It always ends the pass.
func startOver(ctx context.Context, p *pass.Pass) error {
	if err := undoRoll(ctx, p); err != nil {
		return err
	}
	return p.Again(0, v1alpha1.ReasonRollingBack, "the roll is undone")
}

// turn sets the direction.
func turn(ctx context.Context, p *pass.Pass, direction v1alpha1.Direction) error {
	rolling := p.Rolling()
	if rolling.Direction == direction {
		return nil
	}
	if rolling.Direction != v1alpha1.DirectionEnding {
		rolling.Size = max(1, decide.PrimarySize(p.App))
	}
	rolling.Direction, rolling.Ready = direction, 0
	p.RestartDrain()
	forgetWrites(p)
	if direction == v1alpha1.DirectionToTarget {
		return steps.ResumeSuccessor(ctx, p)
	}
	// A kept roll may be months old. A way out must not depend on this look.
	around, _ := p.Reader.Surroundings(ctx, p.App)
	noteBalancer(p, around.Balancer)
	return nil
}

// rollBack replaces the target's pods by the primary's.
func rollBack(ctx context.Context, p *pass.Pass) error {
	app := p.App
	if !app.RollHasBegun() || app.Primary == nil {
		return nil
	}
	if err := turn(ctx, p, v1alpha1.DirectionToPrimary); err != nil {
		return err
	}
	// The target's autoscaler may have grown it since the turn.
	p.Rolling().Size = max(p.Rolling().Size, decide.PrimarySize(app))
	// If it turns again, the target needs all the pods that it is about to give up.
	p.Status().PrimaryPeak = max(p.Status().PrimaryPeak, p.Rolling().Size)
	if size := p.Rolling().Size; decide.BackOnPrimary(app) {
		if app.Primary.Size() >= size {
			return nil
		}
		return primarySide(p).resize(ctx, size, size)
	}
	// No revision is decided on a way out, so only those get traffic that have it.
	trust := decide.NoRevision
	if p.Status().TargetIsUsers {
		trust = decide.AnyRevision
	}
	if err := p.Run(ctx, steps.SuspendSuccessor, stopUnpromoted); err != nil {
		return err
	}
	if err := joinCopies(ctx, p, trust); err != nil {
		return err
	}
	return p.Run(ctx, keepCapacity, pass.UnlessContested(pass.Named(pass.Drain, func(ctx context.Context, p *pass.Pass) error { return replacePods(ctx, p) }))[0].Run)
}

// stopUnpromoted stops the target all at once if its revision was not promoted, and the user has given the apex to the primary.
// Replacing its pods in batches would give them traffic again.
func stopUnpromoted(ctx context.Context, p *pass.Pass) error {
	app := p.App
	if !decide.RunsUnpromoted(app, p.Revision) || !app.PrimaryServes() || !decide.EachApex(app, (*snapshot.Snapshot).ApexOnPrimary) {
		return nil
	}
	p.Start(&p.Status().ShieldedAt)
	if err := pass.EachEntrance(steps.DrainTarget)(ctx, p); err != nil {
		return err
	}
	if err := p.Reader.Confirm(ctx, app); err != nil {
		return err
	}
	if err := targetSide(p).resize(ctx, 0, 0); err != nil {
		return err
	}
	return p.Again(steps.RecheckInterval, v1alpha1.ReasonRollingBack, "waiting for pods to stop")
}

// selectOne gives an apex to the primary, or to the target if the primary is gone.
func selectOne(ctx context.Context, p *pass.Pass) error {
	switch app := p.App; {
	case !app.RollHasBegun() || !decide.LeadsToACopy(app):
		return nil
	case app.Primary == nil:
		return steps.RestoreApex(ctx, p)
	default:
		// The user may have pointed it there already, and the target's requests need their drain all the same.
		p.Start(&p.Status().ShieldedAt)
		p.StopInsisting(app.Apex)
		return steps.Divert(ctx, p, app.Apex, steps.BorrowApex(app, app.Pods().PrimarySelector()))
	}
}

func forgetRoll(ctx context.Context, p *pass.Pass) error {
	app := p.App
	if app.Target != nil && app.Target.Size() == 0 {
		if err := steps.TargetScaler(p).Rest(ctx); err != nil {
			return err
		}
	}
	if app.Primary != nil {
		if err := p.Edit(ctx, app.Primary.Object(), func() { kube.Unannotate(app.Primary.Object(), v1alpha1.SizeAnnotation) }); err != nil {
			return err
		}
	}
	if err := steps.ResumeSuccessor(ctx, p); err != nil {
		return err
	}
	// The template of a kept Canary's target stays its user's.
	p.Status().Rolling, p.Status().TargetIsUsers = nil, p.Status().TargetIsUsers && decide.ShowsKept(app)
	p.RestartDrain()
	forgetWrites(p)
	return nil
}

// forgetWrites comes before writes that may be the same as earlier ones, which nobody has undone.
func forgetWrites(p *pass.Pass) {
	status := p.Status()
	status.Writes = slices.DeleteFunc(status.Writes, func(write v1alpha1.Write) bool { return write.Step != pass.Fence && write.Undone == 0 })
}
