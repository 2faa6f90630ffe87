package strategy

import (
	"cmp"
	"context"
	"time"

	"github.com/canary-revert/revert/internal/decide"
	"github.com/canary-revert/revert/internal/lifecycle/pass"
	"github.com/canary-revert/revert/internal/lifecycle/steps"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/internal/reasons"
	"github.com/canary-revert/revert/internal/snapshot"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// This file holds the steps of a hand-back that rolls, on its way to the target.

// shieldRoll keeps the apex on all pods that should serve, and chooses the direction.
func shieldRoll(ctx context.Context, p *pass.Pass) error {
	app, rolling := p.App, p.Rolling()
	switch {
	case app.Unread.Sides != nil:
		return app.Unread.Sides
	case app.Primary == nil:
		return startOver(ctx, p)
	case !rolling.Begun:
		if err := steps.Shield(ctx, p, app.Target.Size()); err != nil || app.ApexOnPrimary() && p.Policy.Strategy != policy.SideBySide {
			return err
		}
		return startOver(ctx, p)
	// This is the point of no return.
	case app.Primary.Size() == 0 && app.Target.Size() >= p.Size.Pods && app.Target.ReadyPods() >= p.Size.Pods && decide.Settled(app.Sides.Target):
		rolling.Direction = v1alpha1.DirectionOnTarget
		return p.Again(0, v1alpha1.ReasonRolling, "the target serves alone")
	case decide.RunsUnpromoted(app, p.Revision):
		if !goesBack(p) {
			steps.NoteSetback(p, steps.Unpromoted).Returns++
			p.Record.Warn(ctx, v1alpha1.ReasonRollingBack, "Giving the primary its pods back from %s: %s", app.Spec.Target, steps.Unpromoted)
		}
		return startOver(ctx, p)
	case p.Policy.Strategy == policy.SideBySide, rolling.Direction != v1alpha1.DirectionToTarget && decide.BackOnPrimary(app):
		return startOver(ctx, p)
	}
	if err := turn(ctx, p, v1alpha1.DirectionToTarget); err != nil {
		return err
	}
	noteFailures(p)
	return p.Run(ctx, joinForward, keepCapacity)
}

// noteFailures counts the times that a pod of the target has failed under traffic. One whose pods come and go would otherwise roll for ever.
// An eviction is no failure.
func noteFailures(p *pass.Pass) {
	roll := rollOf(p)
	if roll.Failing && roll.New.Ready < p.Rolling().Ready {
		steps.NoteSetback(p, decide.Shortfall(p.App, p.App.Target.Size())).BrokenDrains++
	}
	p.Rolling().Ready = roll.New.Ready
}

// noteBalancer adds to what the roll knows. A balancer may show only once a route has moved, or cease to.
func noteBalancer(p *pass.Pass, balancer snapshot.Balancer) {
	if rolling := p.Rolling(); balancer.Sign != "" {
		rolling.Balancer, rolling.Gates = true, balancer.Gates
		rolling.AdmissionSeconds = max(rolling.AdmissionSeconds, int32(balancer.Admission/time.Second))
	}
}

func joinForward(ctx context.Context, p *pass.Pass) error {
	noteBalancer(p, p.Checked.Around.Balancer)
	if p.Undecided == nil && p.Revision.Unchanged() {
		return joinCopies(ctx, p, decide.CurrentRevision)
	}
	return joinCopies(ctx, p, decide.NoRevision)
}

// prepareTarget gives the target the surviving revision. There may be no room for a rollout, so pods of any other are stopped first.
// Once the roll has begun, the target has none.
func prepareTarget(ctx context.Context, p *pass.Pass) error {
	app, target := p.App, p.App.Target
	stopping := !app.RollHasBegun() && (p.Revision.Restore || target.Mixed() || decide.Split(app.Sides.Target))
	if stopping {
		// A promotion gives the primary the target's size, so Flagger's last run must not find that at zero.
		// https://github.com/fluxcd/flagger/blob/v1.44.0/pkg/canary/deployment_controller.go
		if err := p.Run(ctx, steps.AwaitLastWeights, steps.AwaitFlagger, steps.DrainUnpromoted); err != nil {
			return err
		}
	}
	template, err := steps.SurvivingTemplate(ctx, p)
	if err == nil && stopping {
		err = targetSide(p).resize(ctx, 0, 0)
	}
	if err == nil && p.Revision.Restore {
		_, err = p.PatchTarget(ctx, target.Object(), func() { target.Start(template.DeepCopy(), 0) })
	}
	if err != nil || !stopping && !p.Revision.Restore {
		return err
	}
	steps.NoteRestored(ctx, p)
	return steps.AwaitPods(ctx, p, target, v1alpha1.ReasonTargetNotReady, "%s is not yet rid of its other revisions", app.Spec.Target)
}

// beginRoll has the apex lead to both copies. A pod gets a balancer's readiness gate only if the apex selects it at its creation, so none is made before.
func beginRoll(ctx context.Context, p *pass.Pass) error {
	if p.App.RollHasBegun() {
		return nil
	}
	switch block := steps.CheckBeforeRemoval(ctx, p); {
	// The fix is to point something at the target, which must have pods by then.
	case pass.HaltOf(block) != nil:
		batch := min(decide.LimitsOf(p.App, p.Policy, nil, p.Size.Pods).Surge, p.Size.Pods)
		return cmp.Or(targetSide(p).resize(ctx, max(batch, p.App.Target.Size(), 1), p.Size.Pods), block)
	case block != nil:
		return block
	case p.App.Primary.Mixed():
		return primarySide(p).awaitRollout(ctx)
	}
	if err := steps.AwaitFlagger(ctx, p); err != nil {
		return err
	}
	// Without a balancer, the first batch can start while the labels spread.
	err := joinForward(ctx, p)
	if wait := pass.HaltOf(err); wait != nil && wait.Effect == reasons.Pauses && !p.Rolling().Balancer && decide.Settled(p.App.Sides.Target) {
		return cmp.Or(targetSide(p).grow(ctx, rollOf(p)), err)
	}
	return err
}

func rollForward(ctx context.Context, p *pass.Pass) error {
	return replacePods(ctx, p, steps.CheckBeforeRemoval, func(_ context.Context, p *pass.Pass) error { return steps.AwaitSteadyTarget(p, 0) })
}

// startOverIfRetaken leaves the traffic with a primary that serves again, as after another Canary's Flagger has stopped the target.
func startOverIfRetaken(ctx context.Context, p *pass.Pass) error {
	if p.App.ApexOnPrimary() && decide.PrimaryHealthier(p.App) {
		return startOver(ctx, p)
	}
	return nil
}

// holdAlone leaves the target's autoscaler a floor and no more, and the primary's at rest. A kept Canary's are its user's.
func holdAlone(ctx context.Context, p *pass.Pass) error {
	var err error
	if p.Status().Hold != nil {
		err = steps.TargetScaler(p).KeepAt(ctx, max(p.App.Target.Size(), p.Size.Capped(p.App).Pods), false)
	}
	if err == nil && p.Status().PrimaryHold != nil {
		err = steps.PrimaryScaler(p).Rest(ctx)
	}
	return cmp.Or(err, p.App.Unread.Autoscalers)
}

// startSettling has the last drain run while the label comes off.
func startSettling(_ context.Context, p *pass.Pass) error {
	p.Start(&p.Status().TrafficMovedAt)
	return nil
}

// settle is that drain. A dip does not break it, since there is no other side to return to.
func settle(_ context.Context, p *pass.Pass) error {
	period := decide.DrainPeriod(p.Policy, p.Settle, p.Status().Hold != nil)
	return p.Pause(&p.Status().TrafficMovedAt, period, v1alpha1.ReasonDraining, "the target has the traffic; letting it settle for %s", period)
}
