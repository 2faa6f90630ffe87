package mesh

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	appMeshV1beta1 = appMesh{
		version: "v1beta1", rule: "http", hostname: "hostName",
		split: namedBy("weightedTargets", "virtualNodeName", 0),
	}
	appMeshV1beta2 = appMesh{
		version: "v1beta2", rule: "httpRoute", hostname: "hostname",
		split: split{
			list:    "weightedTargets",
			service: func(app App, backend node) string { return referencedService(app, backend.child("virtualNodeRef")) },
			rename:  func(_ App, backend node, name string) { backend.child("virtualNodeRef").set("name", name) },
		},
	}
)

// appMesh routes to VirtualNodes, which Flagger names after its Services. The target's pods belong to the canary
// node, and a second node for them would be an error. So that node stays, under its name, and resolves to the apex.
type appMesh struct {
	// rule and hostname are fields whose names differ between the versions.
	version, rule, hostname string
	split                   split
}

func (m appMesh) ref(kind, name string) Ref {
	return Ref{Kind: schema.GroupVersionKind{Group: "appmesh.k8s.aws", Version: m.version, Kind: kind}, Name: name, FlaggersOwn: true}
}

// entry returns what clients of a Service go through. The first holds the routes.
func (m appMesh) entry(app App, service string) []Ref {
	if m.version == "v1beta1" {
		return []Ref{m.ref("VirtualService", service+"."+app.Namespace)}
	}
	return []Ref{m.ref("VirtualRouter", service), m.ref("VirtualService", service)}
}

// keptNodes includes the first version's node for the apex, which the injector gives to the target's pods.
func (m appMesh) keptNodes(app App) []Ref {
	if m.version == "v1beta1" {
		return []Ref{m.ref("VirtualNode", app.Canary), m.ref("VirtualNode", app.Apex)}
	}
	return []Ref{m.ref("VirtualNode", app.Canary)}
}

func (m appMesh) Objects(app App) []Ref {
	// What refers to a node comes after it, and so is deleted before it.
	return slices.Concat(m.keptNodes(app), []Ref{m.ref("VirtualNode", app.Primary)}, m.entry(app, app.Apex), m.entry(app, app.Canary))
}

// actions returns the splits of the apex's routes. The canary's own entry is meant to reach the target, and has none here.
func (m appMesh) actions(app App, obj *unstructured.Unstructured) []node {
	var actions []node
	if m.entry(app, app.Apex)[0].Names(obj) {
		for _, route := range specOf(obj).children("routes") {
			actions = append(actions, route.child(m.rule, "action"))
		}
	}
	return actions
}

func (m appMesh) Backends(app App, obj *unstructured.Unstructured) []string {
	return m.split.backends(app, m.actions(app, obj)...)
}

func (m appMesh) Shield(app App, obj *unstructured.Unstructured) {
	m.split.shield(app, m.actions(app, obj)...)
}

// Revert uses no original: the nodes that one names may be gone, since they could not exist beside Flagger's.
func (m appMesh) Revert(app App, routes []Route) []Change {
	var changes []Change
	for _, route := range matching(routes, m.keptNodes(app)...) {
		dns := specOf(route.Object).child("serviceDiscovery", "dns")
		if service, domain, _ := strings.Cut(dns.text(m.hostname), "."); app.Generated(service) {
			dns.set(m.hostname, app.Apex+"."+domain)
		}
		changes = append(changes, Change{Keep, route.Object})
	}

	toCanaryNode := app
	toCanaryNode.Apex = app.Canary
	for _, route := range matching(routes, m.entry(app, app.Apex)...) {
		// An A/B test is a route named -a in front of the default one, named -b.
		spec := specOf(route.Object)
		if slices.ContainsFunc(spec.children("routes"), func(rule node) bool { return rule.text("name") == app.Apex+"-b" }) {
			spec.remove("routes", func(rule node) bool { return rule.text("name") == app.Apex+"-a" })
		}
		m.split.merge(toCanaryNode, m.actions(app, route.Object)...)
		changes = append(changes, Change{Keep, route.Object})
	}
	return changes
}

func (appMesh) Pending(_ App, obj *unstructured.Unstructured) string {
	if outdated(obj, statusOf(obj)) {
		return fmt.Sprintf("generation %d is not reported yet", obj.GetGeneration())
	}
	return unmetCondition(obj, statusOf(obj).children("conditions"), "VirtualNodeActive", "VirtualRouterActive", "VirtualServiceActive")
}
