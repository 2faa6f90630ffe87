// Package strategy holds the ways to get the traffic from the primary to the target: side by side, rolling, and in place.
package strategy

import (
	"context"
	"slices"

	"github.com/canary-revert/revert/internal/lifecycle/pass"
	"github.com/canary-revert/revert/internal/lifecycle/steps"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// Strategy supplies a hand-back's steps from the shield to the drain.
type Strategy struct {
	// Careful is for the main path, and Hurried for giving up.
	Careful, Hurried []pass.Step
}

// Of returns the one that is in force. considerRolling changes over.
func Of(p *pass.Pass) Strategy {
	switch {
	// A Knative Service that cannot be read is such a target, and is its own route.
	case p.App.TargetObject() == nil:
		return Strategy{Careful: pass.Named(pass.Shield, steps.RequireRoutes)}
	case p.App.Podless != nil:
		return inPlace
	case !p.Rolls():
		return sideBySide
	case p.Rolling().Direction == v1alpha1.DirectionOnTarget:
		return afterRolling
	default:
		return rolling
	}
}

// careful puts a shield in front of some steps. The shield runs even while a write is contested.
func careful(shield pass.Action, rest ...[]pass.Step) []pass.Step {
	return slices.Concat(pass.Named(pass.Shield, shield, steps.RequireRoutes), pass.UnlessContested(rest...))
}

func shieldWholeTarget(ctx context.Context, p *pass.Pass) error {
	return steps.Shield(ctx, p, p.Size.Pods)
}

// Moving all traffic at once is most of sideBySide.
var (
	moveRoutes    = pass.Named(pass.Mesh, pass.EachEntrance(steps.RequireApex), pass.EachEntrance(steps.WarmRoutes), pass.EachEntrance(steps.RestoreRoutes))
	moveCarefully = slices.Concat(
		pass.Named(pass.Scaler, steps.NoteSize, steps.RefuseManagedScaler, steps.HoldScaler),
		pass.Named(pass.Workload, steps.AwaitSafeStop, steps.StartTarget),
		// The target's pods can be listed as endpoints only once Flagger's Service selects them again.
		pass.Named(pass.Ready, steps.AwaitTarget, steps.RestoreCanaryService, steps.AwaitTarget),
		pass.Named(pass.Service, steps.CheckBeforeMove, steps.AwaitFlagger, pass.EachEntrance(steps.RestoreApex), pass.EachEntrance(steps.AwaitAnyEndpoint)),
		moveRoutes,
		pass.Named(pass.Drain, steps.CheckBeforeRemoval, pass.EachEntrance(steps.AwaitEndpoints), pass.EachEntrance(steps.AwaitRoutes)),
	)
	moveHurriedly = slices.Concat(
		pass.Optional(pass.Shield, steps.IfUnpromoted(shieldWholeTarget)),
		pass.Optional(pass.Scaler, steps.NoteSize, steps.HoldScaler),
		pass.Named(pass.Workload, steps.StartTarget),
		pass.Named(pass.Service, pass.EachEntrance(steps.RestoreApex)),
		pass.Named(pass.Mesh, pass.EachEntrance(steps.RestoreRoutes)),
	)
)

// sideBySide runs a whole second copy, and then moves all traffic at once.
var sideBySide = Strategy{
	Careful: careful(shieldWholeTarget, pass.Named(pass.Scaler, considerRolling), moveCarefully, pass.Named(pass.Drain, steps.Drain)),
	Hurried: slices.Concat(moveHurriedly, pass.Named(pass.Drain, steps.DrainIfWorthwhile)),
}

// rolling has the apex lead to both copies, and replaces the primary's pods by the target's a batch at a time.
var rolling = Strategy{
	Careful: careful(shieldRoll,
		pass.Named(pass.Scaler, steps.NoteSize, steps.RefuseManagedScaler),
		pass.Named(pass.Workload, prepareTarget),
		pass.Named(pass.Service, steps.CheckBeforeMove, beginRoll, holdOldSide, pass.EachEntrance(steps.AwaitAnyEndpoint), steps.RestoreCanaryService),
		moveRoutes,
		pass.Named(pass.Drain, pass.EachEntrance(steps.AwaitRoutes), rollForward),
	),
	Hurried: afterRolling.Hurried,
}

// afterRolling ends a hand-back that is past the point of no return. Nothing that it does depends on the target's template.
var afterRolling = Strategy{
	Careful: slices.Concat(
		// A rival can only send the traffic to a weaker side, so the apex is mended each time.
		pass.Named(pass.Service, startOverIfRetaken, pass.EachEntrance(steps.RestoreApex)),
		pass.UnlessContested(
			pass.Named(pass.Mesh, steps.RequireRoutes), moveRoutes,
			pass.Named(pass.Drain, holdAlone, startSettling, removeLabel, steps.CheckBeforeRemoval, pass.EachEntrance(steps.AwaitEndpoints), pass.EachEntrance(steps.AwaitRoutes), settle),
		),
	),
	Hurried: slices.Concat(moveHurriedly, pass.Named(pass.Drain, removeLabel, steps.DrainIfWorthwhile)),
}

// inPlace is for a target with no pods of its own to start: a Service or a Knative Service.
var inPlace = Strategy{
	Careful: careful(steps.ShieldPodless,
		pass.Named(pass.Workload, steps.RestorePodless),
		pass.Named(pass.Ready, steps.AwaitPodless),
		pass.Named(pass.Service, steps.AwaitFlagger, steps.AdoptPodless),
		moveRoutes,
		pass.Named(pass.Drain, steps.CheckBeforeRemoval, steps.AwaitPodless, pass.EachEntrance(steps.AwaitRoutes), steps.Drain),
	),
	Hurried: slices.Concat(
		pass.Optional(pass.Shield, steps.IfUnpromoted(steps.ShieldPodless)),
		pass.Named(pass.Workload, steps.RestorePodless),
		pass.Named(pass.Service, steps.AdoptPodless),
		pass.Named(pass.Mesh, pass.EachEntrance(steps.RestoreRoutes)),
	),
}
