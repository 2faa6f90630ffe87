package footprint

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/mesh"
	"github.com/canary-revert/revert/pkg/workload"
)

// App describes the application to a provider.
func (f *Footprint) App() mesh.App {
	app := mesh.App{
		Namespace: f.Plan.Namespace, Port: f.Plan.Spec.Port,
		Apex: f.apexName, Primary: f.apexName + workload.PrimarySuffix, Canary: f.apexName + CanarySuffix,
		Ingress: f.Plan.Spec.Ingress, Route: f.Plan.Spec.Route, IngressAnnotationsPrefix: f.IngressAnnotationsPrefix,
	}
	if f.Apex != nil {
		app.ApexPorts = len(f.Apex.Spec.Ports)
	}
	return app
}

// Names lists the names of the workloads, Services and routes that a plan's footprint may include.
func (l Loader) Names(plan *v1alpha1.RevertPlan) []string {
	app := (&Footprint{Plan: plan, apexName: plan.Spec.Service}).App()
	names := sets.New(plan.Spec.Target.Name, plan.Spec.Target.Name+workload.PrimarySuffix, app.Apex, app.Primary, app.Canary)
	for name, provider := range l.Providers {
		if provider != nil && (plan.Spec.Provider == "" || name == l.Providers.Resolve(plan.Spec.Provider)) {
			for _, ref := range provider.Objects(app) {
				names.Insert(ref.Name)
			}
		}
	}
	return sets.List(names)
}

// TakenOver reports whether a route sends traffic to Flagger's Services.
func (f *Footprint) TakenOver(route *unstructured.Unstructured) bool {
	return slices.ContainsFunc(f.Provider.Backends(f.App(), route), f.App().Generated)
}

// FlaggerRoutes reports whether traffic depends on the primary: the apex selects it, or a route has yet to be moved.
func (f *Footprint) FlaggerRoutes() bool {
	return f.Apex != nil && f.Pods.NamesPrimary(f.Apex.Spec.Selector) || slices.ContainsFunc(f.RouteChanges(), func(change mesh.Change) bool {
		route := f.RouteLike(change.Object)
		return route != nil && f.TakenOver(route) &&
			(change.Action == mesh.Delete || !equality.Semantic.DeepEqual(route.Object["spec"], change.Object.Object["spec"]))
	})
}

// RouteChanges asks the provider how to move the routes to the apex.
func (f *Footprint) RouteChanges() []mesh.Change {
	if len(f.Routes) == 0 {
		return nil
	}
	routes := make([]mesh.Route, len(f.Routes))
	for i, route := range f.Routes {
		routes[i] = mesh.Route{Object: route.DeepCopy(), Original: f.RouteOriginal(route)}
	}
	return f.Provider.Revert(f.App(), routes)
}

// RouteLike returns the route of which obj is a copy, or nil.
func (f *Footprint) RouteLike(obj *unstructured.Unstructured) *unstructured.Unstructured {
	if i := slices.IndexFunc(f.Routes, mesh.Ref{Kind: obj.GroupVersionKind(), Name: obj.GetName()}.Names); i >= 0 {
		return f.Routes[i]
	}
	return nil
}

// DisposableRoutes returns the routes that go with the primary: Flagger's, unless the provider keeps them
// for a target that exists. Where a route can have no owner, its name or its content shows whose it is.
func (f *Footprint) DisposableRoutes(targetGone bool) []*unstructured.Unstructured {
	changes := f.RouteChanges()
	return slices.DeleteFunc(slices.Clone(f.Routes), func(route *unstructured.Unstructured) bool {
		kept := slices.ContainsFunc(changes, func(change mesh.Change) bool {
			return change.Action == mesh.Keep && f.RouteLike(change.Object) == route
		})
		flaggers := f.Owns(route)
		if f.separateMesh || route.GetNamespace() == "" {
			flaggers = slices.ContainsFunc(f.Provider.Objects(f.App()), func(ref mesh.Ref) bool { return ref.FlaggersOwn && ref.Names(route) }) ||
				targetGone && f.TakenOver(route) && f.RouteOriginal(route) == nil
		}
		return !flaggers || kept && !targetGone
	})
}

func (f *Footprint) loadRoutes(ctx context.Context) (err error) {
	spec, status := f.Plan.Spec, &f.Plan.Status
	f.ProviderName = f.Providers.Resolve(cmp.Or(spec.Provider, status.Provider, f.DefaultProvider))
	if f.Routes, err = f.routesOf(ctx, f.Providers[f.ProviderName], true); err != nil {
		return err
	}

	if spec.Provider == "" && len(f.Routes) == 0 {
		if err := f.detectProvider(ctx); err != nil {
			return err
		}
	}
	if f.Provider = f.Providers[f.ProviderName]; f.Provider == nil && f.Unsupported == "" {
		f.Unsupported = "provider " + f.ProviderName
	}
	return nil
}

// detectProvider switches to the provider whose objects the Canary owns. The choice goes into the
// plan's status, since the proof of it is gone once the objects are disowned.
func (f *Footprint) detectProvider(ctx context.Context) error {
	for _, name := range slices.Sorted(maps.Keys(f.Providers)) {
		routes, err := f.routesOf(ctx, f.Providers[name], false)
		if apierrors.IsForbidden(err) {
			continue // An administrator has not enabled this provider.
		}
		if err != nil {
			return err
		}
		if slices.ContainsFunc(routes, func(route *unstructured.Unstructured) bool { return f.Owns(route) }) {
			f.ProviderName, f.Plan.Status.Provider = name, name
			f.Routes, err = f.routesOf(ctx, f.Providers[name], true)
			return err
		}
	}
	return nil
}

func (f *Footprint) routesOf(ctx context.Context, provider mesh.Provider, decisive bool) ([]*unstructured.Unstructured, error) {
	if provider == nil || f.apexName == "" {
		return nil, nil
	}
	var routes []*unstructured.Unstructured
	for _, ref := range provider.Objects(f.App()) {
		route := kube.Unstructured(ref.Kind)
		found, err := f.find(ctx, ref.Name, route, decisive)
		if err != nil {
			return nil, err
		}
		if claimer, ambiguous := provider.(mesh.Claimer); found && (!ambiguous || claimer.Claims(f.App(), route)) {
			routes = append(routes, route)
		}
	}
	return routes, nil
}
