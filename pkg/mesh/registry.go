package mesh

import "strings"

// Registry holds providers by the names that Flagger uses for them. A nil entry is a provider
// that Flagger has and revert lacks.
type Registry map[string]Provider

// Builtin returns a new registry of revert's own providers. Add to it, or replace an entry, by assignment.
func Builtin() Registry {
	registry := Registry{
		"kubernetes":         kubernetes{},
		"istio":              istio{},
		"gatewayapi:v1":      gatewayAPI{"v1"},
		"gatewayapi:v1beta1": gatewayAPI{"v1beta1"},
	}
	for _, missing := range []string{
		"apisix", "appmesh", "appmesh:v1beta2", "contour", "gloo", "knative", "kuma", "linkerd", "nginx",
		"osm", "skipper", "smi:v1alpha1", "smi:v1alpha2", "smi:v1alpha3", "traefik",
	} {
		registry[missing] = nil
	}
	return registry
}

// matchedByPrefix are the names that Flagger accepts with a suffix, such as smi:v1alpha1:linkerd.
var matchedByPrefix = []string{
	"appmesh:v1beta2", "smi:v1alpha1", "smi:v1alpha2", "smi:v1alpha3", "gloo", "gatewayapi:v1beta1", "gatewayapi:v1",
}

// Resolve returns the entry that a name stands for. As in Flagger, an unknown name means Istio.
func (r Registry) Resolve(name string) string {
	if _, known := r[name]; known {
		return name
	}
	for _, prefix := range matchedByPrefix {
		if strings.HasPrefix(name, prefix) {
			return prefix
		}
	}
	return "istio"
}
