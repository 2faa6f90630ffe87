package preview

import (
	"cmp"
	"slices"

	"github.com/pmezard/go-difflib/difflib"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/workload"
)

// Action is what becomes of an object.
type Action string

// The actions.
const (
	Create Action = "create"
	Update Action = "update"
	Delete Action = "delete"
)

// Change is the net effect of a hand-back on one object.
type Change struct {
	Action Action `json:"action"`
	// Object has the form Kind/name.
	Object string `json:"object"`
	// Diff is a unified diff of the YAML, without Secret data. A deletion has none.
	Diff string `json:"diff,omitempty"`
}

// Compare returns nil if nothing that a user would care about differs. An object that does not exist is nil.
func Compare(before, after *unstructured.Unstructured) (*Change, error) {
	change := &Change{Action: Update}
	switch {
	case before == nil && after == nil:
		return nil, nil
	case after == nil:
		return &Change{Action: Delete, Object: kube.Describe(before)}, nil
	case before == nil:
		change.Action = Create
	}
	change.Object = kube.Describe(after)

	was, err := linesOf(before)
	is, err2 := linesOf(after)
	if err = cmp.Or(err, err2); err != nil || slices.Equal(was, is) {
		return nil, err
	}
	change.Diff, err = difflib.GetUnifiedDiffString(difflib.UnifiedDiff{A: was, B: is, Context: 3})
	return change, err
}

func linesOf(obj *unstructured.Unstructured) ([]string, error) {
	if obj == nil {
		return nil, nil
	}
	obj = withoutBookkeeping(obj)
	if obj.GetKind() == workload.Secret {
		data, _, _ := unstructured.NestedMap(obj.Object, "data")
		for key := range data {
			data[key] = "(hidden)"
		}
		obj.Object["data"] = data
	}
	text, err := yaml.Marshal(obj)
	lines := difflib.SplitLines(string(text))
	return lines[:len(lines)-1], err
}

// withoutBookkeeping drops from a copy what the cluster, the guard and the hand-back note on an object.
func withoutBookkeeping(obj *unstructured.Unstructured) *unstructured.Unstructured {
	obj = obj.DeepCopy()
	delete(obj.Object, "status")
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "finalizers"} {
		unstructured.RemoveNestedField(obj.Object, "metadata", field)
	}
	// The last-applied annotation of a Secret holds its data.
	for _, key := range []string{
		corev1.LastAppliedConfigAnnotation, "deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation",
		v1alpha1.ReceiptAnnotation, v1alpha1.LeftByAnnotation,
	} {
		unstructured.RemoveNestedField(obj.Object, "metadata", "annotations", key)
	}
	if len(obj.GetAnnotations()) == 0 {
		obj.SetAnnotations(nil)
	}
	owners := slices.DeleteFunc(obj.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.Kind == v1alpha1.Kind })
	if obj.SetOwnerReferences(owners); len(owners) == 0 {
		obj.SetOwnerReferences(nil)
	}
	return obj
}

func generic(obj client.Object) *unstructured.Unstructured {
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(obj.DeepCopyObject()) // API types always convert.
	converted := &unstructured.Unstructured{Object: fields}
	converted.SetGroupVersionKind(kube.KindOf(obj))
	return converted
}
