// Package kube holds the few ways in which revert reads and writes the Kubernetes API.
package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"time"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

var knownKinds = NewScheme()

// NewScheme knows the built-in kinds, Canaries and RevertPlans. All other kinds are handled unstructured.
func NewScheme() *runtime.Scheme {
	s := runtime.NewScheme()
	utilruntime.Must(AddToScheme(s))
	return s
}

// AddToScheme teaches another scheme the same kinds.
func AddToScheme(s *runtime.Scheme) error {
	return errors.Join(scheme.AddToScheme(s), apiextensionsv1.AddToScheme(s), flaggerv1.AddToScheme(s), v1alpha1.AddToScheme(s))
}

// KindOf returns the kind of obj, which typed objects do not reliably carry.
func KindOf(obj runtime.Object) schema.GroupVersionKind {
	kind, _ := apiutil.GVKForObject(obj, knownKinds)
	return kind
}

// ItemKindOf is KindOf, but for a list returns the kind of its items.
func ItemKindOf(obj runtime.Object) schema.GroupVersionKind {
	kind := KindOf(obj)
	kind.Kind = strings.TrimSuffix(kind.Kind, "List")
	return kind
}

// ReferenceTo names obj in a plan.
func ReferenceTo(obj client.Object) v1alpha1.Reference {
	kind := KindOf(obj)
	return v1alpha1.Reference{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: obj.GetName()}
}

// Describe returns the form Kind/name.
func Describe(obj client.Object) string { return ReferenceTo(obj).String() }

// Unstructured returns an empty object of a kind, to read into.
func Unstructured(kind schema.GroupVersionKind) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(kind)
	return obj
}

// UnstructuredList returns an empty list of a kind, to read into.
func UnstructuredList(kind schema.GroupVersionKind) *unstructured.UnstructuredList {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	return list
}

// Metadata returns an empty object that reads only the metadata of a kind.
func Metadata(kind schema.GroupVersionKind) *metav1.PartialObjectMetadata {
	obj := &metav1.PartialObjectMetadata{}
	obj.SetGroupVersionKind(kind)
	return obj
}

// Find reads an object into obj and returns it, or nil if it is absent.
func Find[T client.Object](ctx context.Context, reader client.Reader, namespace, name string, obj T) (T, error) {
	var none T
	switch err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, obj); {
	case err == nil:
		return obj, nil
	case Absent(err):
		return none, nil
	default:
		return none, fmt.Errorf("get %s/%s: %w", KindOf(obj).Kind, name, err)
	}
}

// Deleting reports whether obj is on its way out.
func Deleting(obj metav1.Object) bool { return obj.GetDeletionTimestamp() != nil }

// Patch calls edit, which changes obj in place, and sends only what changed. The write fails with a
// conflict unless obj was current. On any error obj is as it was before.
func Patch(ctx context.Context, c client.Writer, obj client.Object, edit func()) (changed bool, err error) {
	return patch(obj, edit, func(p client.Patch) error {
		return c.Patch(ctx, obj, p, client.FieldOwner(v1alpha1.FieldManager))
	})
}

// PatchStatus is Patch for the status subresource.
func PatchStatus(ctx context.Context, c client.StatusClient, obj client.Object, edit func()) (changed bool, err error) {
	return patch(obj, edit, func(p client.Patch) error {
		// Should the CRD be replaced by an older one, progress is refused, and not silently dropped.
		options := []client.SubResourcePatchOption{client.FieldOwner(v1alpha1.FieldManager)}
		if _, isPlan := obj.(*v1alpha1.RevertPlan); isPlan {
			options = append(options, client.FieldValidation(metav1.FieldValidationStrict))
		}
		return c.Status().Patch(ctx, obj, p, options...)
	})
}

func patch(obj client.Object, edit func(), send func(client.Patch) error) (bool, error) {
	before := obj.DeepCopyObject().(client.Object)
	edit()
	if Same(before, obj) {
		return false, nil
	}
	if err := send(client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		overwrite(obj, before)
		return false, fmt.Errorf("patch %s: %w", Describe(obj), err)
	}
	return true, nil
}

// Create creates obj under revert's field manager.
func Create(ctx context.Context, c client.Writer, obj client.Object) error {
	if err := c.Create(ctx, obj, client.FieldOwner(v1alpha1.FieldManager)); err != nil {
		return fmt.Errorf("create %s: %w", Describe(obj), err)
	}
	return nil
}

// Delete deletes exactly the object that was read: not a successor of the same name, and not one that has gained an owner since.
func Delete(ctx context.Context, c client.Writer, obj client.Object) error {
	return deleteExactly(ctx, c, obj, metav1.DeletePropagationBackground)
}

// Orphan is Delete, but has the garbage collector free all that obj owns, and not delete it.
func Orphan(ctx context.Context, c client.Writer, obj client.Object) error {
	return deleteExactly(ctx, c, obj, metav1.DeletePropagationOrphan)
}

func deleteExactly(ctx context.Context, c client.Writer, obj client.Object, cascade metav1.DeletionPropagation) error {
	err := c.Delete(ctx, obj,
		client.Preconditions{UID: new(obj.GetUID()), ResourceVersion: new(obj.GetResourceVersion())}, client.PropagationPolicy(cascade))
	if err != nil && !Absent(err) {
		return fmt.Errorf("delete %s: %w", Describe(obj), err)
	}
	return nil
}

// Changes reports whether edit, which changes obj in place, has any effect. It leaves obj as it was.
func Changes(obj client.Object, edit func()) bool {
	before := obj.DeepCopyObject().(client.Object)
	defer overwrite(obj, before)
	edit()
	return !Same(before, obj)
}

// Same reports whether two API values mean the same. Nearly all that a pass compares are identical, which is much quicker to see.
func Same[T any](a, b T) bool { return reflect.DeepEqual(a, b) || equality.Semantic.DeepEqual(a, b) }

func overwrite(obj, with client.Object) {
	reflect.ValueOf(obj).Elem().Set(reflect.ValueOf(with).Elem())
}

// Annotate sets one annotation.
func Annotate(obj metav1.Object, key, value string) {
	annotations := map[string]string{}
	maps.Copy(annotations, obj.GetAnnotations())
	annotations[key] = value
	obj.SetAnnotations(annotations)
}

// Unannotate removes one annotation.
func Unannotate(obj metav1.Object, key string) {
	annotations := maps.Clone(obj.GetAnnotations())
	delete(annotations, key)
	obj.SetAnnotations(annotations)
}

// EventsSince lists the events about one object that last happened in or after the second of since.
func EventsSince(ctx context.Context, live client.Reader, namespace string, about types.UID, since time.Time) ([]corev1.Event, error) {
	var list corev1.EventList
	if err := live.List(ctx, &list, client.InNamespace(namespace), client.MatchingFields{"involvedObject.uid": string(about)}); err != nil {
		return nil, fmt.Errorf("list events: %w", err)
	}
	var recent []corev1.Event
	for _, event := range list.Items {
		if !event.LastTimestamp.Time.Before(since.Truncate(time.Second)) {
			recent = append(recent, event)
		}
	}
	return recent, nil
}
