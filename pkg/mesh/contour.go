package mesh

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var contourRules = ruleList{
	split: split{
		list: "services", service: referencedService,
		rename: func(_ App, backend node, service string) {
			// Linkerd sends the request where this header says, whichever Service Contour chose.
			for _, header := range backend.child("requestHeadersPolicy").children("set") {
				if domain, found := strings.CutPrefix(header.text("value"), backend.text("name")+"."); found && header.text("name") == "l5d-dst-override" {
					header.set("value", service+"."+domain)
				}
			}
			backend.set("name", service)
		},
	},
	rules: "routes", matches: "conditions", narrowing: []string{"header"},
}

// contour routes with an HTTPProxy, which the user's root proxy includes by name.
type contour struct{}

func (contour) Objects(app App) []Ref {
	return []Ref{{Kind: schema.GroupVersionKind{Group: "projectcontour.io", Version: "v1", Kind: "HTTPProxy"}, Name: app.Apex}}
}

func (contour) Backends(app App, obj *unstructured.Unstructured) []string {
	return contourRules.backends(app, specOf(obj).children("routes")...)
}

func (contour) Shield(app App, obj *unstructured.Unstructured) {
	contourRules.shield(app, specOf(obj).children("routes")...)
}

func (contour) Revert(app App, routes []Route) []Change {
	return restoreAndWiden(routes, func(spec node) { contourRules.revert(app, spec) }, contourRules.widen)
}

// Pending excuses an orphan: no root includes it, so it carries no traffic and will never be valid.
func (contour) Pending(_ App, obj *unstructured.Unstructured) string {
	switch status := statusOf(obj); status.text("currentStatus") {
	case "orphaned":
		return ""
	case "invalid":
		return "it is invalid: " + status.text("description")
	default:
		return unmetCondition(obj, status.children("conditions"), "Valid")
	}
}
