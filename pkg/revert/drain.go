package revert

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/mesh"
)

// drain waits until the move shows everywhere it can be seen, and then for the proxies that cannot be.
func drain(ctx context.Context, p *Pass) (Result, error) {
	status := &p.Plan.Status
	if result, err := p.awaitMove(ctx); err != nil || !result.finished() {
		if err == nil {
			status.TrafficMovedAt = nil
		}
		return result, err
	}

	period, what := p.policy.Drain, "letting the primary's requests finish"
	if status.Hold != nil && p.options.AutoscalerSettle > period {
		period, what = p.options.AutoscalerSettle, "letting the autoscaler's metrics settle"
	} else if p.app.Primary == nil && p.app.Direct == nil {
		return Skipped("there is no primary to drain"), nil
	}

	if status.TrafficMovedAt == nil {
		status.TrafficMovedAt = new(metav1.NewMicroTime(p.now()))
	}
	if end := status.TrafficMovedAt.Add(period); p.now().Before(end) {
		return Pausing(v1alpha1.ReasonDraining, fmt.Sprintf("the target has the traffic; %s for %s", what, period), end), nil
	}
	return Done(), nil
}

func (p *Pass) awaitMove(ctx context.Context) (Result, error) {
	if result, err := byTarget(awaitEndpoints, awaitDirect)(ctx, p); err != nil || !result.finished() {
		return result, err
	}
	if reporter, reports := p.app.Provider.(mesh.Reporter); reports {
		going := p.app.DisposableRoutes(false)
		for _, route := range p.app.Routes {
			if why := reporter.Pending(p.app.App(), route); why != "" && !slices.Contains(going, route) {
				return Waiting(v1alpha1.ReasonRouteNotAccepted, fmt.Sprintf("%s is not accepted: %s", kube.Describe(route), why)), nil
			}
		}
	}
	return Done(), nil
}

func awaitEndpoints(ctx context.Context, p *Pass) (Result, error) {
	app := p.app
	if app.Apex == nil {
		return Done(), nil
	}
	serving, err := kube.ReadyPods(ctx, p.Client, p.Plan.Namespace, app.Apex.Name)
	if err != nil {
		return Result{}, err
	}
	// Flagger's own Service lists the primary's pods, which saves reading any pod.
	primary, err := kube.ReadyPods(ctx, p.Client, p.Plan.Namespace, app.App().Primary)
	if err != nil {
		return Result{}, err
	}
	if serving.Intersection(primary).Len() > 0 || serving.Len() == 0 && app.Target.ReadyPods() > 0 && len(app.Apex.Spec.Selector) > 0 {
		return Waiting(v1alpha1.ReasonEndpointsNotMoved,
			fmt.Sprintf("the EndpointSlices of %s do not list the target's pods alone yet", kube.Describe(app.Apex))), nil
	}
	return Done(), nil
}
