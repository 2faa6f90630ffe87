package revert

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/mesh"
	"github.com/canary-revert/revert/pkg/router"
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
	} else if p.app.Primary == nil {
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
	app := p.app
	if app.Apex != nil {
		serving, err := router.ReadyPods(ctx, p.Client, p.Plan.Namespace, app.Apex.Name)
		if err != nil {
			return Result{}, err
		}
		// Flagger's own Service lists the primary's pods, which saves reading any pod.
		primary, err := router.ReadyPods(ctx, p.Client, p.Plan.Namespace, app.App().Primary)
		if err != nil {
			return Result{}, err
		}
		if serving.Intersection(primary).Len() > 0 || serving.Len() == 0 && app.Target.ReadyPods() > 0 && len(app.Apex.Spec.Selector) > 0 {
			return Waiting(v1alpha1.ReasonEndpointsNotMoved,
				fmt.Sprintf("the EndpointSlices of %s do not list the target's pods alone yet", kube.Describe(app.Apex))), nil
		}
	}

	if reporter, reports := app.Provider.(mesh.Reporter); reports {
		for _, route := range app.Routes {
			if why := reporter.Pending(app.App(), route); why != "" {
				return Waiting(v1alpha1.ReasonRouteNotAccepted, fmt.Sprintf("%s is not accepted: %s", kube.Describe(route), why)), nil
			}
		}
	}
	return Done(), nil
}
