package preview

import (
	"context"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
)

const (
	// From manyCanaries on, one list of a kind costs less than reading each one's objects by name.
	manyCanaries = 20
	// From manyNamespaces on, one list of the whole cluster costs less than one of each namespace.
	manyNamespaces = 10
)

// uncatalogued are the kinds that are too large, too many or too private to be listed whole.
var uncatalogued = sets.New("Secret", "ConfigMap", "Event", "ReplicaSet", "ControllerRevision", "PersistentVolumeClaim", "Namespace")

// catalogue is a reader for a large preview. It lists each kind once, and answers from memory. What it cannot list, it reads as asked.
// The objects that it returns are shared, and must not be edited.
type catalogue struct {
	live        client.Reader
	clusterWide bool
	shelves     memo[listKey, *shelf]
}

// shelf holds the objects of one list.
type shelf struct {
	byKey map[client.ObjectKey]client.Object
	// byNamespace has them all under "".
	byNamespace map[string][]runtime.Object
}

func newCatalogue(live client.Reader, expected []client.ObjectKey) *catalogue {
	namespaces := sets.New[string]()
	for _, key := range expected {
		namespaces.Insert(key.Namespace)
	}
	return &catalogue{live: live, clusterWide: namespaces.Len() >= manyNamespaces}
}

// shelfOf returns nil for a kind that must be read as asked.
func (c *catalogue) shelfOf(ctx context.Context, kind schema.GroupVersionKind, namespace string) *shelf {
	if uncatalogued.Has(kind.Kind) {
		return nil
	}
	if c.clusterWide && kind.Kind != "Pod" {
		namespace = ""
	}
	found, _ := c.shelves.get(listKey{kind: kind, namespace: namespace}, func() (*shelf, error) {
		list := newList(kind)
		if err := c.live.List(ctx, list, client.InNamespace(namespace)); err != nil && !kube.Absent(err) {
			return nil, err
		}
		filled := &shelf{byKey: map[client.ObjectKey]client.Object{}, byNamespace: map[string][]runtime.Object{}}
		return filled, meta.EachListItem(list, func(item runtime.Object) error {
			obj := item.(client.Object)
			filled.byKey[client.ObjectKeyFromObject(obj)] = obj
			for namespace := range sets.New("", obj.GetNamespace()) {
				filled.byNamespace[namespace] = append(filled.byNamespace[namespace], obj)
			}
			return nil
		})
	})
	return found
}

func (c *catalogue) Get(ctx context.Context, key client.ObjectKey, obj client.Object, options ...client.GetOption) error {
	kind := kube.KindOf(obj)
	shelf := c.shelfOf(ctx, kind, key.Namespace)
	if shelf == nil {
		return c.live.Get(ctx, key, obj, options...)
	}
	// The kind may have no namespaces.
	for _, key := range []client.ObjectKey{key, {Name: key.Name}} {
		if found := shelf.byKey[key]; found != nil {
			return decode(found, obj)
		}
	}
	return apierrors.NewNotFound(schema.GroupResource{Group: kind.Group, Resource: kind.Kind}, key.Name)
}

func (c *catalogue) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	scope, kind := new(client.ListOptions).ApplyOptions(options), itemKind(list)
	if scope.FieldSelector != nil || reflect.TypeOf(list) != reflect.TypeOf(newList(kind)) {
		return c.live.List(ctx, list, options...)
	}
	shelf := c.shelfOf(ctx, kind, scope.Namespace)
	if shelf == nil || scope.Namespace != "" && len(shelf.byNamespace) == 1 { // The second is a kind without namespaces.
		return c.live.List(ctx, list, options...)
	}
	var items []runtime.Object
	for _, item := range shelf.byNamespace[scope.Namespace] {
		if scope.LabelSelector == nil || scope.LabelSelector.Matches(labels.Set(item.(client.Object).GetLabels())) {
			items = append(items, item)
		}
	}
	return meta.SetList(list, items)
}
