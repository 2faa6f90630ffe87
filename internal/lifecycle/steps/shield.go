package steps

import (
	"cmp"
	"context"

	"github.com/canary-revert/revert/internal/decide"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/lifecycle/pass"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// The shield does the suspended Flagger's job: while the target is unfit for traffic, the primary gets all of it.

// Unpromoted is the cause of a setback in which the target has been given another revision.
const Unpromoted = "it had a revision that was not promoted"

// RefuseUnsupported comes before any traffic is moved.
func RefuseUnsupported(_ context.Context, p *pass.Pass) error {
	if p.App.Unsupported == "" {
		return nil
	}
	return p.Halt(v1alpha1.ReasonUnsupported, "revert cannot hand back %s, and the primary goes on serving. Move the traffic yourself, and set %s=release",
		p.App.Unsupported, v1alpha1.OnTimeoutAnnotation)
}

// RequireRoutes follows a shield, which has done what it can without them.
func RequireRoutes(_ context.Context, p *pass.Pass) error { return p.App.Unread.Routes }

// IfUnpromoted limits a shield to giving up, which accepts a target that is not ready, but not one of the wrong revision.
func IfUnpromoted(shield pass.Action) pass.Action {
	return func(ctx context.Context, p *pass.Pass) error {
		// An apex that selects both copies leads to no pod of such a revision.
		if p.Revision.Unchanged() || p.App.RollHasBegun() {
			return nil
		}
		return shield(ctx, p)
	}
}

// Shield is the shield for a target that must have a number of pods.
func Shield(ctx context.Context, p *pass.Pass, size int32) error {
	app := p.App
	defer NoteShortfall(p, size)

	// A passing error is no reason to move traffic away from a target that has it. The step that needs the revision reports it.
	unproven := !p.Revision.Unchanged() || app.Target.Mixed() || p.Undecided != nil && !kube.Transient(p.Undecided)
	switch {
	case app.Primary == nil:
		return nil
	case !targetHasTraffic(p):
		if unproven || decide.Weakened(app, size) {
			return cmp.Or(divertCanaryService(ctx, p), SettlePrimary(ctx, p))
		}
	// Replacing the revision stops the target's pods, so while only they serve, it waits for the primary to recover.
	case unproven && app.PrimaryServes(), p.Revision.Restore && (app.Target.ReadyPods() > 0 || app.Endpoints.Target.Len() > 0):
		return takeBack(ctx, p, Unpromoted, divertForGood)
	case decide.Weakened(app, size):
		// The later steps mend the target, so this does not wait for a primary that is no better.
		err := growPrimary(ctx, p)
		if !kube.Stale(err) && decide.PrimaryHealthier(app) {
			err = cmp.Or(divertAll(ctx, p, decide.Shortfall(app, size), relieveApex), err)
		}
		return err
	}
	return SettlePrimary(ctx, p)
}

// NoteShortfall starts the drain again if the target is below its size: the drain counts only unbroken time.
func NoteShortfall(p *pass.Pass, size int32) {
	status, cause := p.Status(), decide.Shortfall(p.App, size)
	if decide.AtFullSize(p.App, size) {
		// The EndpointSlices may show a dip before the workload's status does, or one that it never shows.
		if p.App.Unread.Endpoints != nil || targetIsListed(p.App) {
			return
		}
		cause = "some of its pods were not listed as endpoints"
	}
	if status.TrafficMovedAt != nil {
		status.TrafficMovedAt = nil
		NoteSetback(p, cause).BrokenDrains++
	}
	if status.Setbacks != nil {
		status.Setbacks.SteadySince = nil
	}
}

// NoteSetback returns the record in which to count it.
func NoteSetback(p *pass.Pass, cause string) *v1alpha1.Setbacks {
	status := p.Status()
	if status.Setbacks == nil {
		status.Setbacks = &v1alpha1.Setbacks{}
	}
	status.Setbacks.Cause, status.Setbacks.SteadySince = cause, nil
	return status.Setbacks
}
