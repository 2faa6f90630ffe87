package observer

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// The cluster's control cases prove most faults. These are the ones that Flagger's finalizer does not reliably commit.
func TestJudge(t *testing.T) {
	put := func(format string, args ...any) change {
		obj := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal(fmt.Appendf(nil, format, args...), obj))
		return change{object: obj}
	}
	pod := func(name, image string) change {
		return put(`{apiVersion: v1, kind: Pod, metadata: {name: %s, uid: %[1]s}, spec: {containers: [{image: %q}]}}`, name, image)
	}
	service := func(name string) change { return put(`{apiVersion: v1, kind: Service, metadata: {name: %s}}`, name) }
	slice := func(service string, pods ...string) change {
		var endpoints []string
		for _, name := range pods {
			endpoints = append(endpoints, "{targetRef: {uid: "+name+"}}")
		}
		return put(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: %s, labels: {kubernetes.io/service-name: %[1]s}}, endpoints: [%s]}`,
			service, strings.Join(endpoints, ","))
	}
	route := func(canary int) change {
		return put(`{apiVersion: example.com/v1, kind: Route, metadata: {name: web}, spec: {backends: [{name: web, weight: %d}, {name: web-canary, weight: %d}]}}`, 100-canary, canary)
	}
	initial := []change{
		pod("a", "v1"), pod("b", "v1"), pod("c", "v2"),
		service("web"), service("web-canary"), slice("web", "a", "b"), slice("web-canary", "c"), route(30),
	}

	for fault, changes := range map[string][]change{
		"":                                {route(0), slice("web-canary")},
		"ready endpoints dropped below 2": {slice("web", "a"), slice("web", "a", "b")},
		"a route gave a wrong revision more traffic":                        {route(0), route(10)},
		"Route/web sent traffic to web-canary, which had no ready endpoint": {slice("web-canary")},
	} {
		report := judge(Options{Service: "web", Images: []string{"v1"}}, initial, changes)
		assert.Equal(t, fault, strings.Join(report.Faults, "; "))
	}

	for manager, faults := range map[string]int{"flagger": 0, "canary-revert": 1} {
		late := route(30)
		late.object.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: manager, Time: new(metav1.Now()), FieldsV1: metav1.NewFieldsV1("{}")}})
		report := judge(Options{Service: "web", Images: []string{"v1"}, MidRollout: true}, initial, []change{route(0), late, route(0)})
		assert.Len(t, report.Faults, faults, manager)
	}
}
