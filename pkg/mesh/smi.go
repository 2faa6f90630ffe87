package mesh

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var smiSplit = namedBy("backends", "service", 0)

// smi divides the apex's traffic with a TrafficSplit, for Linkerd, OSM and any other SMI mesh.
// The specification forbids a split's root as its backend, so one without an original is deleted.
type smi struct{ version string }

func (s smi) Objects(app App) []Ref {
	return []Ref{{Kind: schema.GroupVersionKind{Group: "split.smi-spec.io", Version: s.version, Kind: "TrafficSplit"}, Name: app.Apex}}
}

// Backends counts the root too, since that is how a split of the user's names the apex.
func (smi) Backends(app App, obj *unstructured.Unstructured) []string {
	return append(smiSplit.backends(app, specOf(obj)), localService(app, specOf(obj).text("service")))
}

func (smi) Shield(app App, obj *unstructured.Unstructured) { smiSplit.shield(app, specOf(obj)) }

func (s smi) Revert(app App, routes []Route) []Change { return restoreOrDelete(s, app, routes) }
