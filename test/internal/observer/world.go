package observer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/canary-revert/revert/internal/kube"
)

// Endpoint is a ready pod behind a Service.
type Endpoint struct {
	Image   string
	Primary bool
}

// Endpoints are all of a Service's, sorted.
type Endpoints []Endpoint

// String counts them, as in "2 x web:v1 (primary)".
func (e Endpoints) String() string {
	counts := map[string]int{}
	for _, endpoint := range e {
		role := "target"
		if endpoint.Primary {
			role = "primary"
		}
		counts[fmt.Sprintf("%s (%s)", endpoint.Image, role)]++
	}
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d x %s", counts[kind], kind))
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}

// world is the state of one namespace at one moment.
type world struct {
	// pods keeps deleted ones too, since a slice may still name them.
	pods     map[types.UID]Endpoint
	existing sets.Set[types.UID]
	services map[string]bool
	slices   map[string]discoveryv1.EndpointSlice
	// routes are kept by Kind/name, and pointers by the name that routes use.
	routes, pointers map[string]*unstructured.Unstructured
	pointerKinds     []schema.GroupVersionKind
}

func newWorld(options Options) *world {
	return &world{
		pods: map[types.UID]Endpoint{}, existing: sets.New[types.UID](), services: map[string]bool{},
		slices: map[string]discoveryv1.EndpointSlice{}, routes: map[string]*unstructured.Unstructured{},
		pointers: map[string]*unstructured.Unstructured{}, pointerKinds: options.Pointers,
	}
}

func (w *world) apply(c change) {
	name := c.object.GetName()
	switch c.object.GroupVersionKind() {
	case podKind:
		w.pods[c.object.GetUID()] = Endpoint{Image: typed[corev1.Pod](c.object).Spec.Containers[0].Image, Primary: isPrimaryPod(c.object)}
		if w.existing.Insert(c.object.GetUID()); c.deleted {
			w.existing.Delete(c.object.GetUID())
		}
	case serviceKind:
		w.services[name] = !c.deleted
	case sliceKind:
		if w.slices[name] = typed[discoveryv1.EndpointSlice](c.object); c.deleted {
			delete(w.slices, name)
		}
	default:
		objects := w.pointers
		if !slices.Contains(w.pointerKinds, c.object.GroupVersionKind()) {
			objects, name = w.routes, kube.Describe(c.object)
		}
		if objects[name] = c.object; c.deleted {
			delete(objects, name)
		}
	}
}

func (w *world) endpoints(service string) Endpoints {
	ready := map[types.UID]Endpoint{}
	for _, slice := range w.slices {
		if slice.Labels[discoveryv1.LabelServiceName] != service || !w.services[service] {
			continue
		}
		for _, endpoint := range slice.Endpoints {
			if ptr.Deref(endpoint.Conditions.Ready, true) {
				ready[endpoint.TargetRef.UID] = w.pods[endpoint.TargetRef.UID]
			}
		}
	}
	return slices.SortedFunc(maps.Values(ready), func(a, b Endpoint) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
}

func isPrimaryPod(obj *unstructured.Unstructured) bool {
	return obj.GroupVersionKind() == podKind && strings.Contains(obj.GetName(), "-primary-")
}

func typed[T any](obj *unstructured.Unstructured) (value T) {
	utilruntime.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &value))
	return value
}
