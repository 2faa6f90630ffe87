package preview

import (
	"encoding/json"
	"reflect"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// newObject returns the Go type in which the steps read a kind, since converting is most of a preview's work.
func newObject(kind schema.GroupVersionKind) client.Object {
	for _, typed := range []client.Object{&flaggerv1.Canary{}, &v1alpha1.RevertPlan{}} {
		if kube.KindOf(typed) == kind {
			return typed
		}
	}
	return kube.NewObject(kind)
}

// newList is newObject for a list.
func newList(kind schema.GroupVersionKind) client.ObjectList {
	for _, typed := range []client.ObjectList{&flaggerv1.CanaryList{}, &v1alpha1.RevertPlanList{}, &discoveryv1.EndpointSliceList{}} {
		if itemKind(typed) == kind {
			return typed
		}
	}
	return kube.NewList(kind)
}

// decode replaces all of obj by a copy of from, which may have another Go type.
func decode(from, obj client.Object) error {
	into := reflect.ValueOf(obj).Elem()
	if reflect.TypeOf(from) == reflect.TypeOf(obj) {
		into.Set(reflect.ValueOf(from.DeepCopyObject()).Elem())
		return nil
	}
	if partial, is := obj.(*metav1.PartialObjectMetadata); is {
		if typed, is := from.(metav1.ObjectMetaAccessor); is {
			partial.ObjectMeta = *typed.GetObjectMeta().(*metav1.ObjectMeta).DeepCopy()
			return nil
		}
	}
	encoded, err := generic(from).MarshalJSON()
	if err != nil {
		return err
	}
	into.SetZero() // Decoding alone would merge into its maps.
	return json.Unmarshal(encoded, obj)
}

func copyOf(obj client.Object) client.Object { return obj.DeepCopyObject().(client.Object) }
