package snapshot

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/flagger"
)

// Mention is a field of a route that sends traffic to a Service with a name like those of Flagger's.
type Mention struct {
	Route   *unstructured.Unstructured
	Field   string
	Service client.ObjectKey
}

// backendFields lists the fields that name a backend, each with the fields that it may be inside.
// A rule's name, a header's value or a public host name may read the same, and mean nothing.
var backendFields = map[string][]string{
	"name":            {"backendRef", "backendRefs", "service", "services", "mirroring", "mirrors", "to", "alternateBackends", "ref"},
	"host":            {"destination", "mirror"},
	"serviceName":     {"backends", "backend", "kube"},
	"service":         {"backends"},
	"hostname":        {"dns"},
	"hostName":        {"dns"},
	"kuma.io/service": {"destination"},
}

// mentionsIn reads a route of any kind, since all describe their backends in much the same way.
func mentionsIn(route *unstructured.Unstructured) (mentions []Mention) {
	var visit func(value any, inside, namespace string, path func() string)
	visit = func(value any, inside, namespace string, path func() string) {
		switch value := value.(type) {
		case []any:
			for i, item := range value {
				visit(item, inside, namespace, func() string { return fmt.Sprintf("%s[%d]", path(), i) })
			}
		case map[string]any:
			text := func(key string) string { found, _ := value[key].(string); return found }
			namespace = cmp.Or(text("namespace"), text("serviceNamespace"), namespace)
			for key, field := range value {
				here := func() string { return path() + "." + key }
				if service := ServiceOf(text(key), namespace); flagger.HasSuffix(service.Name) &&
					slices.Contains(backendFields[key], inside) && cmp.Or(text("kind"), serviceKind) == serviceKind {
					mentions = append(mentions, Mention{route, here(), service})
				}
				visit(field, key, namespace, here)
			}
		}
	}
	visit(route.Object["spec"], "spec", route.GetNamespace(), func() string { return "spec" })
	slices.SortFunc(mentions, func(a, b Mention) int { return cmp.Compare(a.Field, b.Field) })
	return mentions
}

// ServiceOf returns the Service that a name stands for in a namespace. It may be a host name, or Kuma's name_namespace_svc_port.
func ServiceOf(host, namespace string) client.ObjectKey {
	end := strings.IndexAny(host, "._")
	if end < 0 {
		return client.ObjectKey{Namespace: namespace, Name: host}
	}
	separator := host[end : end+1]
	namespace, rest, _ := strings.Cut(host[end+1:], separator)
	if rest != "" && !strings.HasPrefix(rest+separator, "svc"+separator) {
		return client.ObjectKey{}
	}
	return client.ObjectKey{Namespace: namespace, Name: host[:end]}
}
