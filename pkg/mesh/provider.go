// Package mesh knows how each mesh or ingress provider routes to Flagger's Services, and how to undo that.
//
// A provider is a set of pure functions over objects: the pipeline reads them, and writes what changed.
// Objects are unstructured, so that fields unknown to revert survive.
package mesh

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Provider undoes Flagger's routing for one value of a Canary's spec.provider.
// Each method may edit the object that it is given, which is a copy.
type Provider interface {
	// Objects names what Flagger creates or takes over, in the order in which to revert them.
	Objects(app App) []Ref
	// Backends lists the Services in the application's namespace that an object sends traffic to.
	Backends(app App, obj *unstructured.Unstructured) []string
	// Shield edits an object so that the canary Service's share of the traffic goes to the primary.
	Shield(app App, obj *unstructured.Unstructured)
	// Revert returns the changes that move an object's traffic to the apex. It must be idempotent.
	// An object of Flagger's that is not kept goes with the primary, after the drain.
	Revert(app App, route Route) []Change
}

// Reporter is a Provider whose controller reports on its objects.
type Reporter interface {
	// Pending says why an object is not in effect yet. It returns "" if it is, or if nothing was ever reported.
	Pending(app App, obj *unstructured.Unstructured) string
}

// App names the application that is handed back.
type App struct {
	Namespace string
	// Apex is the Service that stays. Primary and Canary are Flagger's, which go.
	Apex, Primary, Canary string
	// Port is the Canary's service port. ApexPorts is how many ports the apex has.
	Port      int32
	ApexPorts int
}

// Generated reports whether a Service is one of Flagger's two.
func (a App) Generated(service string) bool { return service == a.Primary || service == a.Canary }

// Ref names an object in the application's namespace.
type Ref struct {
	Kind schema.GroupVersionKind
	Name string
}

// Route is one of a provider's objects.
type Route struct {
	Object *unstructured.Unstructured
	// Original is the user's spec from before Flagger took the object over. It is nil unless
	// that is known and still makes sense, and the object still names Flagger's Services.
	Original map[string]any
}

// Action is what a Change does.
type Action int

// The actions of a Change.
const (
	// Keep writes the route's object and frees it from the Canary, so that it outlives it.
	Keep Action = iota
	// Create makes a new object, unless one of that name exists.
	Create
	// Delete removes the route's object before the drain.
	Delete
)

// Change is one write that a provider asks for.
type Change struct {
	Action Action
	Object *unstructured.Unstructured
}

// restoreOr keeps a route: with the user's spec where that is known, and else as rewrite leaves it.
func restoreOr(route Route, rewrite func(spec node)) []Change {
	if route.Original != nil {
		route.Object.Object["spec"] = route.Original
	} else {
		rewrite(specOf(route.Object))
	}
	return []Change{{Keep, route.Object}}
}
