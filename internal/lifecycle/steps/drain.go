package steps

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/canary-revert/revert/internal/decide"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/lifecycle/pass"
	"github.com/canary-revert/revert/internal/routing"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/mesh"
)

// A drain first waits until the move shows everywhere it can be seen, and then for the proxies that cannot be.

const drainingPrimary = "the target has the traffic; letting the primary's requests finish for %s"

// AwaitEndpoints waits until the apex lists the target's pods alone. One that the user has pointed at other pods need only be rid of the primary's.
func AwaitEndpoints(ctx context.Context, p *pass.Pass) error {
	app := p.App
	if app.Apex != nil && app.Apex.Spec.Type != corev1.ServiceTypeExternalName && app.Endpoints.Apex.Intersection(app.Endpoints.Primary).Len() > 0 {
		return NotMoved(p, v1alpha1.ReasonEndpointsNotMoved, "the EndpointSlices of %s do not list the target's pods alone yet", kube.Describe(app.Apex))
	}
	return AwaitAnyEndpoint(ctx, p)
}

// AwaitAnyEndpoint keeps the routes from an apex that has yet to list any of the ready pods that it selects.
func AwaitAnyEndpoint(_ context.Context, p *pass.Pass) error {
	app := p.App
	if ready := app.Target.ReadyPods() > 0 || app.ApexOnBoth() && app.PrimaryServes(); ready && app.Endpoints.Apex.Len() == 0 && decide.LeadsToACopy(app) {
		return NotMoved(p, v1alpha1.ReasonEndpointsNotMoved, "the EndpointSlices of %s list no pod yet", kube.Describe(app.Apex))
	}
	return nil
}

// AwaitRoutes waits until the provider has accepted the routes that stay.
func AwaitRoutes(_ context.Context, p *pass.Pass) error {
	app := p.App
	if reporter, reports := app.Provider.(mesh.Reporter); reports {
		for _, route := range app.Routes {
			if why := reporter.Pending(app.App(), route); why != "" && !slices.Contains(routing.Disposable(app, false), route) {
				return NotMoved(p, v1alpha1.ReasonRouteNotAccepted, "%s is not accepted: %s", kube.Describe(route), why)
			}
		}
	}
	return nil
}

// NotMoved waits for a move to show. The drain has not begun until it does.
func NotMoved(p *pass.Pass, reason v1alpha1.Reason, format string, args ...any) error {
	p.RestartDrain()
	return p.Halt(reason, format, args...)
}

// Drain gives the primary's requests time to finish, and a held autoscaler time to see the target's load.
func Drain(_ context.Context, p *pass.Pass) error {
	app, status := p.App, p.Status()
	// A dip that came and went while no controller ran breaks the drain too.
	if app.Target != nil && status.TrafficMovedAt != nil {
		if since := decide.AvailableSince(app.Target); since.After(status.TrafficMovedAt.Time) && since.Before(p.Now()) {
			status.TrafficMovedAt = nil
		}
	}
	switch {
	case status.Hold != nil && p.Settle > p.Policy.Drain:
		return p.Pause(&status.TrafficMovedAt, p.Settle, v1alpha1.ReasonDraining, "the target has the traffic; letting the autoscaler's metrics settle for %s", p.Settle)
	case app.Primary == nil && app.Podless == nil:
		return nil
	default:
		return p.Pause(&status.TrafficMovedAt, p.Policy.Drain, v1alpha1.ReasonDraining, drainingPrimary, p.Policy.Drain)
	}
}

// DrainIfWorthwhile is the drain for giving up. It spares requests if the target has come up after all, and the drain can end.
func DrainIfWorthwhile(_ context.Context, p *pass.Pass) error {
	undone := slices.ContainsFunc(p.Status().Writes, func(write v1alpha1.Write) bool { return write.Undone > 0 })
	if p.App.Primary == nil || undone || !decide.AtFullSize(p.App, p.Size.Pods) {
		return nil
	}
	period := min(p.Policy.Drain, p.Policy.Timeout)
	return p.Pause(&p.Status().TrafficMovedAt, period, v1alpha1.ReasonDraining, drainingPrimary, period)
}

// DrainAfterFix is the drain of a hand-back that has had its own, and has been blocked by a check since.
// The change that deletes a kept Canary may be such a fix, which no check has seen.
func DrainAfterFix(_ context.Context, p *pass.Pass) error {
	if status := p.Status(); !status.DrainAgain && (!status.Receipt.Kept || !p.App.PrimaryServes()) {
		return nil
	}
	return p.Pause(&p.Status().FixedAt, p.Policy.Drain, v1alpha1.ReasonDraining, "letting the primary's requests finish for %s", p.Policy.Drain)
}

// DrainTarget is the drain in the other direction, before the target is stopped.
func DrainTarget(_ context.Context, p *pass.Pass) error {
	app := p.App
	// Another Canary's Flagger, or the user, may have taken the traffic back before the shield could.
	if p.Status().TrafficMovedAt != nil && app.ApexOnPrimary() {
		p.Start(&p.Status().ShieldedAt)
	}
	switch {
	case p.Status().ShieldedAt == nil || !app.ApexOnPrimary() || app.Target == nil || app.Target.ReadyPods() == 0:
		return nil
	case app.Unread.Endpoints != nil:
		return app.Unread.Endpoints
	case app.Endpoints.Apex.Intersection(app.Endpoints.Target).Len() > 0:
		return NotMoved(p, v1alpha1.ReasonEndpointsNotMoved, "the EndpointSlices of %s still list the target's pods", kube.Describe(app.Apex))
	default:
		return p.Pause(&p.Status().TrafficReturnedAt, p.Policy.Drain, v1alpha1.ReasonDraining,
			"the primary has the traffic; letting the target's requests finish for %s", p.Policy.Drain)
	}
}
