package mesh

import "strings"

// Registry holds providers by the names that Flagger uses for them. A nil entry blocks that provider's hand-backs.
type Registry map[string]Provider

// Builtin returns a new registry of all of Flagger's providers. Add to it, or replace an entry, by assignment.
func Builtin() Registry {
	return Registry{
		"apisix":             apisix{},
		"appmesh":            appMeshV1beta1,
		"appmesh:v1beta2":    appMeshV1beta2,
		"contour":            contour{},
		"gatewayapi:v1":      gatewayAPI{"v1"},
		"gatewayapi:v1beta1": gatewayAPI{"v1beta1"},
		"gloo":               gloo{},
		"istio":              istio{},
		"knative":            routeless{},
		"kubernetes":         routeless{},
		"kuma":               kuma{},
		"linkerd":            smi{"v1alpha1"},
		"nginx":              nginx{},
		"osm":                smi{"v1alpha2"},
		"skipper":            skipper{},
		"smi:v1alpha1":       smi{"v1alpha1"},
		"smi:v1alpha2":       smi{"v1alpha2"},
		"smi:v1alpha3":       smi{"v1alpha3"},
		"traefik":            traefik{},
	}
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
