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
	for _, change := range app.RouteChanges() {
		if err := p.apply(ctx, change); err != nil {
			return Result{}, err
		}
	}
	return Done(), nil
}

// apply makes one of the changes that the provider asked for.
func (p *Pass) apply(ctx context.Context, change mesh.Change) error {
	route := p.app.RouteLike(change.Object)
	if route == nil && change.Action != mesh.Create {
		return fmt.Errorf("provider %s asks to change %s, which is none of its objects", p.app.ProviderName, kube.Describe(change.Object))
	}

	switch change.Action {
	case mesh.Keep:
		changed, err := moveTraffic(ctx, p, route, func(route *unstructured.Unstructured) {
			change.Object.DeepCopyInto(route)
			p.app.Unmark(route)
			p.app.Keep(route)
		})
		if changed {
			p.ledger.Tell(ctx, v1alpha1.ReasonRouteRestored, "%s no longer depends on Flagger", kube.Describe(route))
		}
		return err

	case mesh.Create:
		created := change.Object
		created.SetNamespace(p.Plan.Namespace)
		existing, err := kube.Find(ctx, p.Client, p.Plan.Namespace, created.GetName(), kube.Unstructured(created.GroupVersionKind()))
		if existing != nil || err != nil {
			return err
		}
		if err := p.beforeMove(ctx, created); err != nil {
			return err
		}
		if err := kube.Create(ctx, p.Client, created); err != nil {
			return err
		}
		p.ledger.Tell(ctx, v1alpha1.ReasonRouteRestored, "Created %s", kube.Describe(created))

	case mesh.Delete:
		if err := p.beforeMove(ctx, route); err != nil {
			return err
		}
		if err := kube.Delete(ctx, p.Client, route); err != nil {
			return err
		}
		p.ledger.Tell(ctx, v1alpha1.ReasonRouteRestored, "Deleted %s", kube.Describe(route))
	}
	return nil
}
