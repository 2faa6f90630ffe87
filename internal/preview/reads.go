package preview

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"strings"
	"sync"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/scaler"
)

// memo computes each key's value once, however many goroutines ask.
type memo[K comparable, V any] struct{ values sync.Map }

func (m *memo[K, V]) get(key K, compute func() (V, error)) (V, error) {
	once, _ := m.values.LoadOrStore(key, sync.OnceValues(compute))
	return once.(func() (V, error))()
}

type listKey struct {
	kind                      schema.GroupVersionKind
	namespace, labels, fields string
}

func itemKind(list client.ObjectList) schema.GroupVersionKind {
	kind := kube.KindOf(list)
	kind.Kind = strings.TrimSuffix(kind.Kind, "List")
	return kind
}

// sharedList fills list from the answer that all forecasts share. Its items must not be edited.
func (p *Previewer) sharedList(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	scope := new(client.ListOptions).ApplyOptions(options)
	key := listKey{itemKind(list), scope.Namespace, fmt.Sprint(scope.LabelSelector), fmt.Sprint(scope.FieldSelector)}
	shared, err := p.lists.get(key, func() (client.ObjectList, error) {
		fresh := list.DeepCopyObject().(client.ObjectList)
		if err := p.live.List(ctx, fresh, options...); err != nil && !kube.Absent(err) {
			return nil, fmt.Errorf("list %s: %w", key.kind.Kind, err)
		}
		return fresh, nil
	})
	if err != nil {
		return err
	}
	// The steps edit an autoscaler that they found in a list, and never any other item.
	if scaler.New(key.kind.Kind) != nil {
		shared = shared.DeepCopyObject().(client.ObjectList)
	}
	reflect.ValueOf(list).Elem().Set(reflect.ValueOf(shared).Elem())
	return nil
}

// List does not show the sandbox's writes. The steps read by name whatever they have written.
func (s *sandbox) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	return s.excuse(s.source.sharedList(ctx, list, options...), "list", itemKind(list))
}

// excuse notes a missing permission, after which the object counts as absent.
func (s *sandbox) excuse(err error, verb string, kind schema.GroupVersionKind) error {
	if !apierrors.IsForbidden(err) {
		return err
	}
	if essential.Has(kind.Kind) && verb == "get" {
		s.refusal = cmp.Or(s.refusal, err)
		return err
	}
	s.denied.Insert(fmt.Sprintf("%s (%s %s)", checkOf(kind), verb, kind.Kind))
	return nil
}

var essential = sets.New(flaggerv1.CanaryKind, "Deployment", "DaemonSet", "Service")

// concerns names what goes unchecked without each kind. Any other kind is a route's.
var concerns = map[string]string{
	flaggerv1.CanaryKind: "other Canaries of the target", v1alpha1.Kind: "recorded originals and progress", "Namespace": "the namespace's state",
	"Secret": "changed Secrets", "ConfigMap": "changed ConfigMaps",
	"HorizontalPodAutoscaler": "autoscalers", "ScaledObject": "autoscalers",
	"Pod": "the pods' state", "ReplicaSet": "the pods' state", "ControllerRevision": "the pods' state", "Event": "the pods' state",
	"EndpointSlice": "endpoints", "ResourceQuota": "quota", "Node": "room on the nodes", "PersistentVolumeClaim": "volumes",
	"TargetGroupBinding": "load balancers",
}

func checkOf(kind schema.GroupVersionKind) string { return cmp.Or(concerns[kind.Kind], "routes") }

func list(items []string) string { return strings.Join(items, ", ") }
