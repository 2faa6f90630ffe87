package revert

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/mesh"
)

// restoreRoutes moves the provider's routes to the apex.
func restoreRoutes(ctx context.Context, p *Pass) (Result, error) {
	app := p.app
	if len(app.Routes) == 0 {
		return Skipped("there are no routes"), nil
	}
	for _, route := range app.Routes {
		if app.Apex == nil && app.TakenOver(route) && p.outcome != v1alpha1.OutcomeReleased {
			return Blocked(v1alpha1.ReasonServiceMissing, fmt.Sprintf(
				"%s must move to Service/%s, which does not exist. Create that Service, or delete the route", kube.Describe(route), app.App().Apex)), nil
		}
	}
	for _, route := range app.Routes {
		for _, change := range p.changesFor(route) {
			if err := p.apply(ctx, route, change); err != nil {
				return Result{}, err
			}
		}
	}
	return Done(), nil
}

func (p *Pass) changesFor(route *unstructured.Unstructured) []mesh.Change {
	return p.app.Provider.Revert(p.app.App(), mesh.Route{Object: route.DeepCopy(), Original: p.app.RouteOriginal(route)})
}

// apply makes one of the changes that a provider asked for on seeing route.
func (p *Pass) apply(ctx context.Context, route *unstructured.Unstructured, change mesh.Change) error {
	switch change.Action {
	case mesh.Keep:
		changed, err := moveTraffic(ctx, p, route, func(route *unstructured.Unstructured) {
			change.Object.DeepCopyInto(route)
			p.app.Unmark(route)
			p.app.Disown(route)
		})
		if changed {
			p.ledger.Tell(ctx, v1alpha1.ReasonRouteRestored, "%s leads to Service/%s", kube.Describe(route), p.app.App().Apex)
		}
		return err

	case mesh.Create:
		created := change.Object
		created.SetNamespace(p.Plan.Namespace)
		existing, err := kube.Find(ctx, p.Client, p.Plan.Namespace, created.GetName(), kube.Unstructured(created.GroupVersionKind()))
		if existing != nil || err != nil {
			return err
		}
		if err := p.beforeMove(ctx); err != nil {
			return err
		}
		if err := kube.Create(ctx, p.Client, created); err != nil {
			return err
		}
		p.ledger.Tell(ctx, v1alpha1.ReasonRouteRestored, "Created %s to take the place of %s", kube.Describe(created), kube.Describe(route))

	case mesh.Delete:
		if err := p.beforeMove(ctx); err != nil {
			return err
		}
		if err := kube.Delete(ctx, p.Client, route); err != nil {
			return err
		}
		p.ledger.Tell(ctx, v1alpha1.ReasonRouteRestored, "Deleted %s", kube.Describe(route))
	}
	return nil
}
