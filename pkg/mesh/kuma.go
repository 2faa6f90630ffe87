package mesh

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const kumaServiceTag = "kuma.io/service"

var kumaSplit = split{
	list:    "split",
	service: func(app App, backend node) string { return kumaService(app, backend.child("destination")) },
	rename: func(app App, backend node, service string) {
		backend.child("destination").set(kumaServiceTag, fmt.Sprintf("%s_%s_svc_%d", service, app.Namespace, app.Port))
	},
}

// kuma routes with a TrafficRoute, which has no namespace and so no owner.
// It is kept, because a mesh may have no default route to fall back on.
type kuma struct{}

func (kuma) Objects(app App) []Ref {
	return []Ref{{Kind: schema.GroupVersionKind{Group: "kuma.io", Version: "v1alpha1", Kind: "TrafficRoute"}, Name: app.Apex}}
}

// Claims leaves alone the route of a same-named Service in another namespace.
func (kuma) Claims(app App, obj *unstructured.Unstructured) bool {
	destinations := specOf(obj).children("destinations")
	return len(destinations) > 0 && !slices.ContainsFunc(destinations, func(destination node) bool {
		return kumaService(app, destination.child("match")) != app.Apex
	})
}

func (kuma) Backends(app App, obj *unstructured.Unstructured) []string {
	conf := specOf(obj).child("conf")
	return append(kumaSplit.backends(app, kumaRules(conf)...), kumaService(app, conf.child("destination")))
}

func (kuma) Shield(app App, obj *unstructured.Unstructured) {
	kumaSplit.shield(app, kumaRules(specOf(obj).child("conf"))...)
}

func (kuma) Revert(app App, routes []Route) []Change {
	for _, route := range routes {
		// With destinations of its own, a forged original could capture another namespace's traffic.
		node(route.Original).set("destinations", specOf(route.Object)["destinations"])
	}
	return restoreOrRewrite(routes, func(spec node) { kumaSplit.merge(app, kumaRules(spec.child("conf"))...) })
}

func kumaRules(conf node) []node { return append(conf.children("http"), conf) }

// kumaService reads a tag of the form name_namespace_svc_port.
func kumaService(app App, tags node) string {
	if parts := strings.Split(tags.text(kumaServiceTag), "_"); len(parts) == 4 && parts[1] == app.Namespace && parts[2] == "svc" {
		return parts[0]
	}
	return ""
}
