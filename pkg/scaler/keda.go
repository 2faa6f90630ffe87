package scaler

import (
	"cmp"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/flagger"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

const (
	pausedReplicas = flagger.PausedReplicas

	defaultMaxReplicaCount = 100
)

var scaledObjectKind = schema.GroupVersionKind{Group: "keda.sh", Version: "v1alpha1", Kind: "ScaledObject"}

// scaledObject is held by pausing it at the size.
type scaledObject struct{ *unstructured.Unstructured }

func (s scaledObject) Object() client.Object        { return s.Unstructured }
func (s scaledObject) Minimum(*v1alpha1.Hold) int32 { return s.count("minReplicaCount", 0) }
func (s scaledObject) Keeps(size int32) bool        { return ptr.Deref(s.heldAt(), 0) >= size }

func (s scaledObject) Maximum() (int32, string) {
	return s.count("maxReplicaCount", defaultMaxReplicaCount), "spec.maxReplicaCount"
}

func (s scaledObject) Scales() v1alpha1.Reference {
	ref, _, _ := unstructured.NestedStringMap(s.UnstructuredContent(), "spec", "scaleTargetRef")
	return v1alpha1.Reference{Kind: cmp.Or(ref["kind"], "Deployment"), Name: ref["name"]}
}

func (s scaledObject) count(field string, unset int32) int32 {
	count, found, _ := unstructured.NestedInt64(s.UnstructuredContent(), "spec", field)
	if !found {
		return unset
	}
	return int32(count)
}

// heldAt does not count Flagger's pause, which must never be put back.
func (s scaledObject) heldAt() *int32 {
	value := s.GetAnnotations()[pausedReplicas]
	pods, err := strconv.ParseInt(value, 10, 32)
	if err != nil || value == flagger.Paused {
		return nil
	}
	return new(int32(pods))
}

func (s scaledObject) holdAt(pods *int32) {
	path := []string{"metadata", "annotations", pausedReplicas}
	if pods == nil {
		unstructured.RemoveNestedField(s.UnstructuredContent(), path...)
		return
	}
	_ = unstructured.SetNestedField(s.UnstructuredContent(), strconv.Itoa(int(*pods)), path...) // The server keeps metadata well formed.
}

// A pause stops growth too.
func (scaledObject) growth() *string    { return nil }
func (scaledObject) stopGrowth()        {}
func (scaledObject) allowGrowth(string) {}

func (s scaledObject) rest() { s.holdAt(new(int32(0))) }

// madeByKEDA reports whether obj is the HPA through which KEDA works, and which it would overwrite.
func madeByKEDA(obj client.Object) bool {
	return slices.ContainsFunc(obj.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		return owner.Kind == scaledObjectKind.Kind
	})
}
