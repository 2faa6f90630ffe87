package footprint

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/router"
)

const (
	// MaxOriginalBytes keeps a plan far below the API server's limit for one object.
	MaxOriginalBytes = 128 << 10

	// istioOriginal is where Flagger saves a VirtualService's spec.
	istioOriginal = "flagger.kubernetes.io/original-configuration"
)

// fluxOptOuts are the annotations with which Flagger keeps Flux away from an object.
var fluxOptOuts = []string{"kustomize.toolkit.fluxcd.io/reconcile", "helm.toolkit.fluxcd.io/driftDetection"}

// ServiceOriginal returns the user's selector and ports for the apex, or nil if none is known that still makes sense.
func (f *Footprint) ServiceOriginal() *router.Routing {
	for _, original := range f.originalsOf(f.Apex) {
		var routing router.Routing
		if json.Unmarshal(original.Spec.Raw, &routing) == nil && f.Pods.SelectsTarget(routing.Selector) {
			return &routing
		}
	}
	return nil
}

// RouteOriginal returns the user's spec for a route that Flagger holds, or nil if none is known that still makes sense.
func (f *Footprint) RouteOriginal(route *unstructured.Unstructured) map[string]any {
	if !f.TakenOver(route) {
		return nil
	}
	for _, original := range f.originalsOf(route) {
		var spec map[string]any
		if json.Unmarshal(original.Spec.Raw, &spec) != nil {
			continue
		}
		restored := route.DeepCopy()
		restored.Object["spec"] = spec
		if f.usersRoute(restored) {
			return spec
		}
	}
	return nil
}

// Marked reports whether obj has an annotation that only Flagger put there.
func (f *Footprint) Marked(obj client.Object) bool { return len(f.marks(obj)) > 0 }

// Unmark edits obj to drop those annotations.
func (f *Footprint) Unmark(obj client.Object) {
	annotations := obj.GetAnnotations()
	for _, key := range f.marks(obj) {
		delete(annotations, key)
		obj.SetAnnotations(annotations)
	}
}

func (f *Footprint) marks(obj client.Object) []string {
	marks := optOutsOf(obj)
	if originals := f.originalsOf(obj); len(originals) > 0 {
		marks = slices.DeleteFunc(marks, func(key string) bool { return slices.Contains(originals[0].FluxOptOuts, key) })
	}
	if _, saved := obj.GetAnnotations()[istioOriginal]; saved {
		marks = append(marks, istioOriginal)
	}
	return marks
}

// Originals returns what the plan should hold after this look: the user's objects as they are
// now, unless Flagger holds them, and otherwise as they were. TooLarge names those that do not fit.
func (f *Footprint) Originals() (originals []v1alpha1.Original, tooLarge []string) {
	originals = slices.Clone(f.Plan.Spec.Originals)
	record := func(obj client.Object, spec any) {
		original := v1alpha1.Original{Reference: kube.ReferenceTo(obj), FluxOptOuts: f.usersOptOuts(obj)}
		original.Spec.Raw = canonicalJSON(spec)
		i := slices.IndexFunc(originals, describes(obj))
		switch fits := len(original.Spec.Raw) <= MaxOriginalBytes; {
		case !fits || f.Owns(obj):
			originals = slices.DeleteFunc(originals, describes(obj))
			if !fits {
				tooLarge = append(tooLarge, kube.Describe(obj))
			}
		case i >= 0:
			originals[i] = original
		default:
			originals = append(originals, original)
		}
	}

	// Without the label, as while a backup is half restored, Flagger's selector cannot be told from the user's.
	if f.Apex != nil && f.Pods.Label != "" && (f.Owns(f.Apex) || !f.Pods.NamesPrimary(f.Apex.Spec.Selector)) {
		record(f.Apex, f.usersRouting())
	}
	for _, route := range f.Routes {
		if f.Owns(route) || f.usersRoute(route) {
			record(route, route.Object["spec"])
		}
	}
	return originals, tooLarge
}

// usersRouting reads the apex while its selector is the user's. A patch may have reset that
// alone, so a field that is still as Flagger would leave it does not replace a known original.
func (f *Footprint) usersRouting() router.Routing {
	routing := router.Routing{Selector: f.Apex.Spec.Selector, Ports: f.Apex.Spec.Ports}
	if known := f.ServiceOriginal(); known != nil && f.Marked(f.Apex) {
		if f.Pods.Bare(routing.Selector) {
			routing.Selector = known.Selector
		}
		if f.PrimaryService != nil && router.SamePorts(routing.Ports, f.PrimaryService.Spec.Ports) {
			routing.Ports = known.Ports
		}
	}
	return routing
}

// usersOptOuts tells the user's opt-outs from Flagger's, which outlast a re-apply. They are
// the user's if they were there before Flagger took over, and Flagger never sets just one.
func (f *Footprint) usersOptOuts(obj client.Object) []string {
	if originals := f.originalsOf(obj); len(originals) > 0 {
		return originals[0].FluxOptOuts
	}
	if f.Canary != nil && f.Canary.Status.LastPromotedSpec == "" || len(optOutsOf(obj)) == 1 {
		return optOutsOf(obj)
	}
	return nil
}

func (f *Footprint) usersRoute(route *unstructured.Unstructured) bool {
	return !f.TakenOver(route) && slices.Contains(f.Provider.Backends(f.App(), route), f.apexName)
}

// originalsOf lists the candidates for obj, best first. What Flagger created has none.
func (f *Footprint) originalsOf(obj client.Object) []v1alpha1.Original {
	if f.Owns(obj) {
		return nil
	}
	var originals []v1alpha1.Original
	if i := slices.IndexFunc(f.Plan.Spec.Originals, describes(obj)); i >= 0 {
		originals = append(originals, f.Plan.Spec.Originals[i])
	}

	var applied struct {
		Metadata metav1.ObjectMeta    `json:"metadata"`
		Spec     runtime.RawExtension `json:"spec"`
	}
	if json.Unmarshal([]byte(obj.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), &applied) == nil {
		originals = append(originals, v1alpha1.Original{Spec: applied.Spec, FluxOptOuts: optOutsOf(&applied.Metadata)})
	}
	if saved, found := obj.GetAnnotations()[istioOriginal]; found {
		originals = append(originals, v1alpha1.Original{Spec: runtime.RawExtension{Raw: []byte(saved)}})
	}
	return originals
}

func describes(obj client.Object) func(v1alpha1.Original) bool {
	ref := kube.ReferenceTo(obj)
	return func(original v1alpha1.Original) bool { return original.Kind == ref.Kind && original.Name == ref.Name }
}

func optOutsOf(obj metav1.Object) []string {
	var keys []string
	for _, key := range fluxOptOuts {
		if obj.GetAnnotations()[key] == "disabled" {
			keys = append(keys, key)
		}
	}
	return keys
}

// canonicalJSON sorts keys as the API server does, so that an unchanged original is not written again.
func canonicalJSON(value any) []byte {
	var generic any
	encoded, _ := json.Marshal(value) // The value came from the API server, so it encodes.
	_ = json.Unmarshal(encoded, &generic)
	encoded, _ = json.Marshal(generic)
	return encoded
}
