package preview

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// sandbox is a client that reads each object from the cluster once, and writes only to its own copy.
type sandbox struct {
	// Client is nil: a verb that is not implemented here must fail, and never reach a cluster.
	client.Client
	source    *Previewer
	namespace string
	objects   map[objectKey]*entry

	// denied holds the checks that a missing permission cut short. Refusal is set if no forecast can do without it.
	denied  sets.Set[string]
	refusal error
}

type objectKey struct {
	kind schema.GroupVersionKind
	// namespace is "" for the application's own, as for an object that has none.
	namespace, name string
}

func (s *sandbox) keyOf(obj client.Object, key client.ObjectKey) objectKey {
	if key.Namespace == s.namespace {
		key.Namespace = ""
	}
	return objectKey{kube.KindOf(obj), key.Namespace, key.Name}
}

// entry is one object's history. Original is nil if it did not exist.
type entry struct {
	original, current *unstructured.Unstructured
	gone              bool
}

func newSandbox(source *Previewer, namespace string) *sandbox {
	return &sandbox{source: source, namespace: namespace, objects: map[objectKey]*entry{}, denied: sets.New[string]()}
}

func (s *sandbox) entryOf(obj client.Object) *entry {
	return s.objects[s.keyOf(obj, client.ObjectKeyFromObject(obj))]
}

func (s *sandbox) Get(ctx context.Context, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	kind := kube.KindOf(obj)
	known := s.objects[s.keyOf(obj, key)]
	if known == nil {
		found, err := kube.Find(ctx, s.source.live, key.Namespace, key.Name, kube.Unstructured(kind))
		if err = s.excuse(err, "get", kind); err != nil {
			return err
		}
		known = &entry{original: found, current: found.DeepCopy(), gone: found == nil}
		s.objects[s.keyOf(obj, key)] = known
	}
	if known.gone {
		return apierrors.NewNotFound(schema.GroupResource{Group: kind.Group, Resource: kind.Kind}, key.Name)
	}
	return decode(known.current, obj)
}

// lastSeen reads an object as it was last written, even if it has been deleted since.
func (s *sandbox) lastSeen(obj client.Object) error {
	if known := s.entryOf(obj); known != nil && known.current != nil {
		return decode(known.current, obj)
	}
	return nil
}

// decode replaces all of obj. Decoding alone would merge into its maps.
func decode(from *unstructured.Unstructured, obj client.Object) error {
	encoded, err := from.MarshalJSON()
	if err != nil {
		return err
	}
	reflect.ValueOf(obj).Elem().SetZero()
	return json.Unmarshal(encoded, obj)
}

func (s *sandbox) Create(_ context.Context, obj client.Object, _ ...client.CreateOption) error {
	if known := s.entryOf(obj); known != nil && !known.gone {
		return apierrors.NewAlreadyExists(schema.GroupResource{Resource: kube.KindOf(obj).Kind}, obj.GetName())
	}
	obj.SetUID("preview")
	obj.SetResourceVersion("1")
	s.objects[s.keyOf(obj, client.ObjectKeyFromObject(obj))] = &entry{current: generic(obj)}
	return nil
}

func (s *sandbox) Patch(ctx context.Context, obj client.Object, patch client.Patch, _ ...client.PatchOption) error {
	// An autoscaler may have come from a list.
	if err := s.Get(ctx, client.ObjectKeyFromObject(obj), kube.Metadata(kube.KindOf(obj))); err != nil {
		return err
	}
	known := s.entryOf(obj)
	change, err := patch.Data(obj)
	if err != nil {
		return err
	}
	encoded, err := known.current.MarshalJSON()
	if err != nil {
		return err
	}
	if encoded, err = jsonpatch.MergePatch(encoded, change); err != nil {
		return err
	}
	if err := known.current.UnmarshalJSON(encoded); err != nil {
		return err
	}
	known.gone = kube.Deleting(known.current) && len(known.current.GetFinalizers()) == 0
	if s.source.CRDOutdated && known.current.GetKind() == v1alpha1.Kind {
		unstructured.RemoveNestedField(known.current.Object, "status", "schema")
		return decode(known.current, obj)
	}
	return nil
}

func (s *sandbox) Delete(_ context.Context, obj client.Object, _ ...client.DeleteOption) error {
	known := s.entryOf(obj)
	known.current.SetDeletionTimestamp(cmp.Or(known.current.GetDeletionTimestamp(), new(metav1.Now())))
	known.gone = len(known.current.GetFinalizers()) == 0
	return nil
}

func (s *sandbox) Status() client.SubResourceWriter { return sandboxStatus{sandbox: s} }

type sandboxStatus struct {
	client.SubResourceWriter
	sandbox *sandbox
}

func (s sandboxStatus) Patch(ctx context.Context, obj client.Object, patch client.Patch, _ ...client.SubResourcePatchOption) error {
	return s.sandbox.Patch(ctx, obj, patch)
}

// changes lists the net effect of all writes, but for those to revert's own plan.
func (s *sandbox) changes() ([]Change, error) {
	var changes []Change
	for _, known := range s.sorted() {
		after := known.current
		if known.gone || kube.Deleting(after) && (known.original == nil || !kube.Deleting(known.original) || after.GetKind() == flaggerv1.CanaryKind) {
			after = nil
		}
		change, err := Compare(known.original, after)
		if err != nil {
			return nil, err
		}
		if change != nil {
			changes = append(changes, *change)
		}
	}
	return changes, nil
}

// sorted returns the objects that ever existed, except the plan.
func (s *sandbox) sorted() []*entry {
	entries := slices.DeleteFunc(slices.Collect(maps.Values(s.objects)), func(known *entry) bool {
		return known.current == nil || known.current.GetKind() == v1alpha1.Kind
	})
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Compare(kube.Describe(a.current), kube.Describe(b.current)) })
	return entries
}
