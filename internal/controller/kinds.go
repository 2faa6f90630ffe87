package controller

import (
	"context"
	"maps"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
)

const (
	// kindRetry is how often a kind is tried again that an application needs. Most of those
	// that are only listed for the checks will never be there, so they are tried every listedKindRetry.
	kindRetry       = 15 * time.Second
	listedKindRetry = 5 * time.Minute
)

// optionalKinds is a cached client for clusters where a provider's kind may be missing or forbidden.
// A cache would wait forever for such a kind, so each is tried first, and watched only once it works.
type optionalKinds struct {
	client.Client
	live      client.Reader
	namespace string
	watch     func(client.Object) error

	mu sync.Mutex
	// tried holds nil for a watched kind, and otherwise why it cannot be read.
	tried map[schema.GroupVersionKind]error
	// needed holds the kinds of which an object has been asked for by name.
	needed sync.Map
	// trying has a mutex for each kind. Filling a cache takes a while, and the first pass needs some twenty of them.
	trying sync.Map
}

func newOptionalKinds(cached client.Client, live client.Reader, namespace string, watch func(client.Object) error) *optionalKinds {
	return &optionalKinds{Client: cached, live: live, namespace: namespace, watch: watch, tried: map[schema.GroupVersionKind]error{}}
}

// Get implements client.Reader.
func (k *optionalKinds) Get(ctx context.Context, key client.ObjectKey, obj client.Object, options ...client.GetOption) error {
	if optional, is := obj.(*unstructured.Unstructured); is {
		_, known := k.needed.LoadOrStore(optional.GroupVersionKind(), true)
		if err := k.ensure(ctx, optional.GroupVersionKind(), !known); err != nil {
			return err
		}
	}
	return k.Client.Get(ctx, key, obj, options...)
}

// List implements client.Reader.
func (k *optionalKinds) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if optional, is := list.(*unstructured.UnstructuredList); is {
		kind := optional.GroupVersionKind()
		kind.Kind = strings.TrimSuffix(kind.Kind, "List")
		if err := k.ensure(ctx, kind, false); err != nil {
			return err
		}
	}
	return k.Client.List(ctx, list, options...)
}

// Start keeps trying the kinds that failed. Once one is watched, its objects wake their plans.
func (k *optionalKinds) Start(ctx context.Context) error {
	allTried := time.Now()
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		all := time.Since(allTried) >= listedKindRetry
		if all {
			allTried = time.Now()
		}
		k.mu.Lock()
		tried := maps.Clone(k.tried)
		k.mu.Unlock()
		for kind, failure := range tried {
			if _, needed := k.needed.Load(kind); failure != nil && (needed || all) {
				_ = k.ensure(ctx, kind, true) // The next read of that kind reports it.
			}
		}
	}, kindRetry)
	return nil
}

func (k *optionalKinds) ensure(ctx context.Context, kind schema.GroupVersionKind, again bool) error {
	trying, _ := k.trying.LoadOrStore(kind, &sync.Mutex{})
	trying.(*sync.Mutex).Lock()
	defer trying.(*sync.Mutex).Unlock()
	k.mu.Lock()
	failure, known := k.tried[kind]
	k.mu.Unlock()
	if known && (failure == nil || !again) {
		return failure
	}

	err := k.live.List(ctx, kube.UnstructuredList(kind), client.InNamespace(k.namespace), client.Limit(1))
	if err == nil {
		err = k.watch(kube.Unstructured(kind))
	}
	if err == nil || kube.Absent(err) || apierrors.IsForbidden(err) {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.tried[kind] = err
	}
	return err
}
