package engine

import (
	"slices"

	"github.com/canary-revert/revert/internal/decide"
	"github.com/canary-revert/revert/internal/lifecycle/pass"
	"github.com/canary-revert/revert/internal/lifecycle/steps"
	"github.com/canary-revert/revert/internal/lifecycle/strategy"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// row is one mode: what a pass does, and what an error or a timeout does to it.
type row struct {
	// If startsTarget is set, the steps of first are followed by those of the target's strategy, and then by those of last.
	first, last  []pass.Step
	startsTarget bool
	// checks is set if the steps have a gate at which the checks may block.
	checks bool
	// outcome is what the receipt says, unless one is stored already.
	outcome   v1alpha1.Outcome
	onTimeout onTimeout
	onError   onError
}

// hurries reports whether the mode accepts an outage.
func (r row) hurries() bool { return r.onTimeout == neverWaits }

// onTimeout says what becomes of a step that waits or is blocked. The last step, release, is never skipped for that.
type onTimeout int

const (
	// staysBlocked shows the plan as Blocked, and goes on trying.
	staysBlocked onTimeout = iota
	// followsAnnotation does too, unless on-timeout names a way out. The next pass then has that mode.
	followsAnnotation
	// movesOn skips the step after a while.
	movesOn
	// neverWaits skips it at once.
	neverWaits
)

// onError says what becomes of a step that fails. In any mode, an optional step is skipped after a while.
type onError int

const (
	// retries reports the error on the plan, and tries again.
	retries onError = iota
	// letsCanaryGo does too. After a while it lets the Canary go, if the plan can go on alone.
	letsCanaryGo
	// returns gives the error to the driver, since there is no hand-back to report on.
	returns
)

// These keep the table below readable.
var (
	named, optional, each = pass.Named, pass.Optional, pass.EachEntrance
	inOrder               = slices.Concat[[]pass.Step]
)

// Runs of steps that several modes have in common.
var (
	begin       = named(pass.Bookkeeping, steps.SyncPlan, steps.NoteBeginning, steps.ProtectPlan, steps.WarnOfLostApply)
	fence       = named(pass.Fence, steps.Fence)
	stopFlagger = inOrder(fence, named(pass.Terminating, steps.MarkTerminating))
	// A way out must work even where the Canary or what it owns cannot be written.
	tryToStopFlagger = inOrder(optional(pass.Fence, steps.Fence), optional(pass.Terminating, steps.MarkTerminating))
	undoRoll         = strategy.UndoRoll
	// giveBack leaves the application as another Canary's Flagger expects to find it.
	giveBack = inOrder(undoRoll, optional(pass.Shield, steps.RestoreCanaryService, each(steps.ReturnApex)),
		optional(pass.Drain, steps.SettlePrimary), optional(pass.Release, steps.LiftHold))

	markTarget = inOrder(
		optional(pass.Release, each(steps.ReturnPortNames), steps.DropRoutingClaims), named(pass.Release, steps.ConfirmEnd), optional(pass.Release, steps.AnnotateTarget),
	)
	leaveReceipt = inOrder(markTarget, named(pass.Release, steps.StoreReceipt))
	finish       = inOrder(
		leaveReceipt, named(pass.Release, steps.ResumeScaler, steps.UnmarkPodless), optional(pass.Release, steps.DropScalerClaims),
		named(pass.Release, steps.RemoveGenerated), end,
	)
	forceFinish = inOrder(
		leaveReceipt, optional(pass.Release, steps.ResumeScaler, steps.UnmarkPodless, steps.DropScalerClaims),
		named(pass.Release, steps.RemoveGenerated), end,
	)
	end = named(pass.Release, steps.LetCanaryGo, steps.RemovePlan, steps.AnnounceOutcome)
)

// modes is the whole lifecycle. decide.ModeOf chooses the row.
var modes = map[decide.Mode]row{
	decide.Guard:       {first: named(pass.Bookkeeping, steps.SyncPlan, steps.Guard, steps.AnalyseReinstalled), onError: returns},
	decide.Unguard:     {first: named(pass.Bookkeeping, steps.DropEmptyPrimary, steps.Unguard), onError: returns},
	decide.AwaitCanary: {first: named(pass.Bookkeeping, steps.AwaitCanary), onError: returns},
	decide.Forget:      {first: named(pass.Bookkeeping, steps.RemovePlan), onError: returns},

	decide.HandBack: {
		first: inOrder(begin, stopFlagger, named(pass.Shield, steps.RefuseUnsupported)), last: finish,
		startsTarget: true, checks: true, outcome: v1alpha1.OutcomeHandedBack, onTimeout: followsAnnotation,
	},
	decide.Finish: {
		first:  inOrder(begin, fence, named(pass.Drain, each(steps.RestoreExtraLabel), steps.CheckBeforeRemoval, steps.DrainAfterFix), finish),
		checks: true, outcome: v1alpha1.OutcomeHandedBack, onTimeout: followsAnnotation,
	},

	// Flagger needs its own phase if it gets a kept Canary back, so that is never marked as Terminating.
	decide.Keep: {
		first: inOrder(begin, fence, named(pass.Shield, steps.RefuseUnsupported)),
		last: inOrder(markTarget,
			named(pass.Release, steps.ResumeScaler, steps.LiftPrimaryHold), optional(pass.Release, steps.DropScalerClaims), named(pass.Release, steps.MarkKept)),
		startsTarget: true, checks: true, outcome: v1alpha1.OutcomeHandedBack, onTimeout: staysBlocked, onError: retries,
	},
	decide.Kept: {
		first:   inOrder(begin, fence, named(pass.Release, steps.RestoreCanaryService, each(steps.RestoreExtraLabel), steps.LiftHold, steps.LiftPrimaryHold, steps.MarkKept)),
		outcome: v1alpha1.OutcomeHandedBack,
	},
	decide.KeepWithoutTarget: {
		first: inOrder(begin, fence, undoRoll, named(pass.Shield, steps.ReturnTraffic), named(pass.Release, steps.RefuseMissingTarget)),
	},
	decide.KeepSharedTarget: {
		first: inOrder(named(pass.Bookkeeping, steps.SyncPlan), undoRoll, named(pass.Fence, steps.RefuseSharedTarget)),
	},
	decide.CallOff: {
		first: inOrder(
			named(pass.Shield, steps.BlameFlux, steps.RefuseOutdatedPrimary, steps.RefreshOriginals), undoRoll,
			named(pass.Shield, steps.RestoreCanaryService, each(steps.ReturnApex)), named(pass.Drain, each(steps.DrainTarget), steps.SettlePrimary),
			named(pass.Release, steps.LiftHold, steps.IdleTarget, steps.ResumeCanary)),
	},

	decide.GiveUp: {
		first: inOrder(begin, tryToStopFlagger), last: forceFinish,
		startsTarget: true, outcome: v1alpha1.OutcomeReleased, onTimeout: neverWaits, onError: letsCanaryGo,
	},
	decide.ForceFinish: {
		first:   inOrder(begin, optional(pass.Fence, steps.Fence), forceFinish),
		outcome: v1alpha1.OutcomeReleased, onError: letsCanaryGo,
	},
	decide.Preserve: {
		first: inOrder(begin, tryToStopFlagger, undoRoll, optional(pass.Shield, steps.ReturnTraffic), optional(pass.Drain, steps.SettlePrimary),
			optional(pass.Release, steps.OutwaitFlagger, steps.AfterLastRun(steps.RestoreCanaryService)), leaveReceipt, optional(pass.Release, steps.LiftHold),
			named(pass.Release, steps.OrphanUnread, steps.DisownAll), end),
		outcome: v1alpha1.OutcomePreserved, onTimeout: movesOn, onError: letsCanaryGo,
	},

	decide.CleanUp: {
		first: inOrder(begin, stopFlagger, named(pass.Terminating, steps.LetCanaryFollowTarget), undoRoll, named(pass.Shield, steps.ReturnTraffic),
			named(pass.Grace, steps.AwaitReplacement), named(pass.Drain, steps.CheckBeforeRemoval), leaveReceipt,
			optional(pass.Release, steps.ResumeScaler), named(pass.Release, each(steps.RestoreUsersObjects), steps.RemoveEverything), end),
		checks: true, outcome: v1alpha1.OutcomeTargetGone, onTimeout: followsAnnotation,
	},
	decide.Abandon: {
		first: inOrder(named(pass.Bookkeeping, steps.NoteBeginning), optional(pass.Fence, steps.Suspend),
			optional(pass.Release, steps.ConfirmEnd, steps.AnnotateTarget, steps.StoreReceipt, steps.ResumeScaler),
			optional(pass.Release, each(steps.RestoreUsersObjects), steps.RemoveEverything), end),
		outcome: v1alpha1.OutcomeTargetGone, onTimeout: neverWaits,
	},

	// Nothing serves, so nothing is waited for. The autoscaler comes first, since a paused one would stop the target again.
	decide.Repair: {
		first: inOrder(named(pass.Scaler, steps.ResumeScaler), named(pass.Workload, steps.StartTarget),
			named(pass.Service, each(steps.RestoreApex)), named(pass.Mesh, each(steps.RequireApex), each(steps.RestoreRoutes)),
			named(pass.Drain, strategy.EndLostRoll), named(pass.Release, each(steps.ReturnPortNames), steps.DropRoutingClaims, steps.DropScalerClaims, steps.AnnotateTarget)),
		outcome: v1alpha1.OutcomeHandedBack, onError: returns,
	},

	// The new Canary's Flagger stops the target at once, so a rollout's traffic must have drained by then.
	decide.MakeWay: {
		first: inOrder(begin, stopFlagger, undoRoll, named(pass.Shield, steps.RefuseUnsupported, steps.ReturnTraffic), named(pass.Service, steps.AwaitFlagger),
			named(pass.Drain, steps.AfterLastRun(steps.RestoreCanaryService), each(steps.DrainTarget), steps.SettlePrimary),
			named(pass.Release, steps.LiftHold, steps.MakeWay)),
		onTimeout: followsAnnotation,
	},
	decide.PassOn: {
		first: inOrder(named(pass.Bookkeeping, steps.SyncPlan), giveBack,
			named(pass.Release, steps.PassOn, steps.LetCanaryGo, steps.RemovePlan, steps.AnnounceSuccessor)),
		onTimeout: movesOn, onError: letsCanaryGo,
	},
	decide.Yield:  {first: named(pass.Release, steps.Yield, steps.LetCanaryGo, steps.RemovePlan), onError: letsCanaryGo},
	decide.Rebind: {first: inOrder(giveBack, named(pass.Release, steps.RebindPlan)), onTimeout: movesOn},
}
