package mesh

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var gatewayRules = ruleList{
	split: split{
		list: "backendRefs", unsetWeight: 1,
		service: gatewayService,
		rename:  func(_ App, backend node, service string) { backend.set("name", service) },
	},
	rules: "rules", matches: "matches", narrowing: []string{"headers", "queryParams"},
	unstick: func(rule node) {
		for _, backend := range rule.children("backendRefs") {
			backend.remove("filters", func(filter node) bool { return cookieSetBy(filter) != "" })
		}
		rule.remove("filters", func(filter node) bool { return strings.HasSuffix(cookieSetBy(filter), expiredCookie) })
	},
}

// gatewayAPI routes with one HTTPRoute.
type gatewayAPI struct{ version string }

func (g gatewayAPI) Objects(app App) []Ref {
	return []Ref{{Kind: schema.GroupVersionKind{Group: "gateway.networking.k8s.io", Version: g.version, Kind: "HTTPRoute"}, Name: app.Apex}}
}

func (gatewayAPI) Backends(app App, obj *unstructured.Unstructured) []string {
	return gatewayRules.backends(app, specOf(obj).children("rules")...)
}

func (gatewayAPI) Shield(app App, obj *unstructured.Unstructured) {
	gatewayRules.shield(app, specOf(obj).children("rules")...)
	dropGatewayMirrors(app, specOf(obj))
}

func (gatewayAPI) Revert(app App, routes []Route) []Change {
	return restoreAndWiden(routes, func(spec node) {
		dropGatewayMirrors(app, spec)
		gatewayRules.revert(app, spec)
	}, func(original, live node) {
		for _, parent := range live.children("parentRefs") {
			if !slices.ContainsFunc(original.children("parentRefs"), func(own node) bool { return parentName(app, own) == parentName(app, parent) }) {
				parents, _ := original["parentRefs"].([]any)
				original.set("parentRefs", append(parents, map[string]any(parent)))
			}
		}
		// A route without host names has all of its listener's.
		if live["hostnames"] == nil {
			delete(original, "hostnames")
		} else if original["hostnames"] != nil {
			original.extend("hostnames", live)
		}
		gatewayRules.widen(original, live)
	})
}

// Pending looks only at parents that the route still has: a controller may never clear its word on a former one.
func (gatewayAPI) Pending(app App, obj *unstructured.Unstructured) string {
	for _, report := range statusOf(obj).children("parents") {
		parent := parentName(app, report.child("parentRef"))
		if !slices.ContainsFunc(specOf(obj).children("parentRefs"), func(ref node) bool { return parentName(app, ref) == parent }) {
			continue
		}
		if why := unmetCondition(obj, report.children("conditions"), "Accepted", "ResolvedRefs"); why != "" {
			return fmt.Sprintf("%s: %s", parent, why)
		}
	}
	return ""
}

func parentName(app App, ref node) string {
	name := fmt.Sprintf("%s %s/%s", cmp.Or(ref.text("kind"), "Gateway"), cmp.Or(ref.text("namespace"), app.Namespace), ref.text("name"))
	if section := ref.text("sectionName"); section != "" {
		name += "/" + section
	}
	return name
}

func gatewayService(app App, ref node) string {
	if ref.text("group") != "" {
		return ""
	}
	return referencedService(app, ref)
}

func dropGatewayMirrors(app App, spec node) {
	for _, rule := range spec.children("rules") {
		rule.remove("filters", func(filter node) bool {
			return app.Generated(gatewayService(app, filter.child("requestMirror", "backendRef")))
		})
	}
}

// cookieSetBy returns the cookie of a filter that does nothing but set one, or "".
func cookieSetBy(filter node) string {
	modifier := filter.child("responseHeaderModifier")
	if added := modifier.children("add"); len(modifier) == 1 && len(added) == 1 && added[0].text("name") == setCookie {
		return added[0].text("value")
	}
	return ""
}
