package mesh

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var traefikSplit = split{
	list: "services", service: referencedService,
	rename: func(_ App, backend node, service string) { backend.set("name", service) },
}

// traefik routes with a TraefikService, which the user's IngressRoutes refer to by name.
type traefik struct{}

// Objects includes the API group that Flagger used before Traefik 3.
func (traefik) Objects(app App) []Ref {
	return []Ref{
		{Kind: schema.GroupVersionKind{Group: "traefik.io", Version: "v1alpha1", Kind: "TraefikService"}, Name: app.Apex},
		{Kind: schema.GroupVersionKind{Group: "traefik.containo.us", Version: "v1alpha1", Kind: "TraefikService"}, Name: app.Apex},
	}
}

func (traefik) Backends(app App, obj *unstructured.Unstructured) []string {
	return append(traefikSplit.backends(app, specOf(obj).child("weighted")), referencedService(app, specOf(obj).child("mirroring")))
}

// Shield leaves the canary out, as Flagger does: Traefik refuses a TraefikService with a backend that has no endpoints, whatever its weight.
func (traefik) Shield(app App, obj *unstructured.Unstructured) {
	traefikSplit.dropCanary(app, specOf(obj).child("weighted"))
}

func (traefik) Revert(app App, routes []Route) []Change {
	return restoreOrRewrite(routes, func(spec node) { traefikSplit.merge(app, spec.child("weighted")) })
}
