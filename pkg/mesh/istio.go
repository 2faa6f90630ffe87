package mesh

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	setCookie = "Set-Cookie"
	// expiredCookie ends the header with which Flagger withdraws an affinity cookie after a rollout.
	expiredCookie = "; Max-Age=-1"
)

var (
	istioAPI        = schema.GroupVersion{Group: "networking.istio.io", Version: "v1beta1"}
	virtualService  = istioAPI.WithKind("VirtualService")
	destinationRule = istioAPI.WithKind("DestinationRule")

	istioSplit = split{
		list: "route",
		service: func(app App, backend node) string {
			return localService(app, backend.child("destination").text("host"))
		},
		rename: func(_ App, backend node, service string) { backend.child("destination").set("host", service) },
	}
	istioHTTP = ruleList{
		split: istioSplit, rules: "http", matches: "match", narrowing: []string{"headers", "sourceLabels"},
		unstick: func(rule node) {
			for _, backend := range rule.children("route") {
				backend.prune("headers", "response", "add", setCookie)
			}
			if strings.HasSuffix(rule.child("headers", "response", "add").text(setCookie), expiredCookie) {
				rule.prune("headers", "response", "add", setCookie)
			}
		},
	}
)

// istio routes with a VirtualService, and holds the traffic policy in a DestinationRule for each of Flagger's Services.
type istio struct{}

func (istio) Objects(app App) []Ref {
	return []Ref{{virtualService, app.Apex, false}, {destinationRule, app.Primary, true}, {destinationRule, app.Canary, true}}
}

func (istio) Backends(app App, obj *unstructured.Unstructured) []string {
	return istioSplit.backends(app, istioRules(specOf(obj))...)
}

func (istio) Shield(app App, obj *unstructured.Unstructured) {
	istioSplit.shield(app, istioRules(specOf(obj))...)
	dropIstioMirrors(app, specOf(obj))
}

func (istio) Revert(app App, routes []Route) []Change {
	// The apex gets its traffic policy before it gets the traffic.
	var changes []Change
	for _, rule := range matching(routes, Ref{Kind: destinationRule, Name: app.Primary}) {
		changes = inheritTrafficPolicy(app, rule.Object)
	}

	for _, route := range matching(routes, Ref{Kind: virtualService, Name: app.Apex}) {
		// A parent VirtualService delegates to this one, which must then have neither.
		delegate := len(specOf(route.Object).texts("hosts")) == 0
		if delegate {
			delete(route.Original, "hosts")
			delete(route.Original, "gateways")
		}
		changes = append(changes, restoreAndWiden([]Route{route}, func(spec node) {
			dropIstioMirrors(app, spec)
			if delegate || slices.ContainsFunc(spec.texts("gateways"), func(gateway string) bool { return gateway != "mesh" }) {
				statePorts(app, spec)
			}
			istioHTTP.revert(app, spec)
			istioSplit.merge(app, istioRules(spec)...)
		}, func(original, live node) { widenVirtualService(app, original, live) })...)
	}
	return changes
}

// widenVirtualService leaves out the apex's own name, which Flagger always adds: the mesh reaches a Service without a route.
func widenVirtualService(app App, original, live node) {
	hosts := slices.DeleteFunc(live.texts("hosts"), func(host string) bool { return host == app.Apex })
	for _, host := range hosts {
		original.extend("hosts", node{"hosts": []any{host}})
	}
	// No gateways means the mesh. Flagger names that if the Canary names none, which routes something only for another host.
	onlyMesh := slices.Equal(live.texts("gateways"), []string{"mesh"})
	if !onlyMesh && original["gateways"] == nil && live["gateways"] != nil {
		original.set("gateways", []any{"mesh"})
	}
	if original["gateways"] != nil && (!onlyMesh || len(hosts) > 0) {
		original.extend("gateways", live)
	}
	istioHTTP.widen(original, live)
}

func istioRules(spec node) []node {
	return slices.Concat(spec.children("http"), spec.children("tcp"), spec.children("tls"))
}

func dropIstioMirrors(app App, spec node) {
	for _, rule := range spec.children("http") {
		if app.Generated(localService(app, rule.child("mirror").text("host"))) {
			delete(rule, "mirror")
			delete(rule, "mirrorPercentage")
		}
	}
}

// statePorts names the port in each of Flagger's destinations. A gateway can infer it only for a
// Service with one port, and the apex may have got more back.
func statePorts(app App, spec node) {
	if app.ApexPorts < 2 {
		return
	}
	for _, rule := range istioRules(spec) {
		for _, backend := range rule.children("route") {
			if destination := backend.child("destination"); app.Generated(istioSplit.service(app, backend)) && destination["port"] == nil {
				destination.set("port", map[string]any{"number": int64(app.Port)})
			}
		}
	}
}

// inheritTrafficPolicy gives the apex the primary's policy: without it, mTLS or connection limits would lapse.
func inheritTrafficPolicy(app App, rule *unstructured.Unstructured) []Change {
	policy := specOf(rule).child("trafficPolicy")
	if len(policy) == 0 {
		return nil
	}
	inherited := &unstructured.Unstructured{Object: map[string]any{
		"spec": map[string]any{"host": app.Apex, "trafficPolicy": map[string]any(policy)},
	}}
	inherited.SetGroupVersionKind(destinationRule)
	inherited.SetName(app.Apex)
	return []Change{{Create, inherited}}
}
