// Package observer judges a hand-back by what a proxy would have seen: the Services' EndpointSlices and the routes.
// It shares no code with the pipeline, so that the two cannot be wrong in the same way.
package observer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
)

var (
	podKind     = corev1.SchemeGroupVersion.WithKind("Pod")
	serviceKind = corev1.SchemeGroupVersion.WithKind("Service")
	sliceKind   = discoveryv1.SchemeGroupVersion.WithKind("EndpointSlice")
)

// Options says what to observe, and what is right.
type Options struct {
	Namespace string
	// Service is the apex.
	Service string
	// Images are the revisions that may get traffic.
	Images []string
	Routes []Route
	// Pointers are kinds through which routes name Services, such as Gloo's Upstream.
	Pointers []schema.GroupVersionKind
	// MidRollout excuses a share that Flagger itself gives back to a wrong revision: a run that
	// began before the suspension cannot be stopped. The hand-back must still take it away again.
	MidRollout bool
	// MayLack is how many ready endpoints the apex may have fewer than at the start.
	MayLack int
	// OnChange, if set, is told at once when the apex's ready endpoints change.
	OnChange func(Endpoints)
}

// Route names an object that steers traffic.
type Route struct {
	Kind schema.GroupVersionKind
	Name string
	// MayGo is true if traffic reaches the apex without it.
	MayGo bool
}

// Observer records every change from Start until Stop.
type Observer struct {
	options Options
	stop    context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	initial []change
	changes []change
	broken  []string
	live    *world
	told    Endpoints
}

type change struct {
	object  *unstructured.Unstructured
	deleted bool
	seen    time.Time
}

// Start takes the present as the baseline, and begins to record.
func Start(ctx context.Context, c client.WithWatch, options Options) (*Observer, error) {
	ctx, stop := context.WithCancel(ctx)
	o := &Observer{options: options, stop: stop, live: newWorld(options)}

	o.mu.Lock()
	defer o.mu.Unlock()
	var errs []error
	for _, kind := range append([]schema.GroupVersionKind{podKind, serviceKind, sliceKind}, options.Pointers...) {
		errs = append(errs, o.follow(ctx, c, kind, fields.Everything()))
	}
	for _, route := range options.Routes {
		errs = append(errs, o.follow(ctx, c, route.Kind, fields.OneTermEqualSelector(metav1.ObjectNameField, route.Name)))
	}
	if err := errors.Join(errs...); err != nil {
		stop()
		return nil, fmt.Errorf("start observing: %w", err)
	}
	o.tell()
	return o, nil
}

func (o *Observer) follow(ctx context.Context, c client.WithWatch, kind schema.GroupVersionKind, selector fields.Selector) error {
	list := kube.UnstructuredList(kind)
	if err := c.List(ctx, list, &client.ListOptions{Namespace: o.options.Namespace, FieldSelector: selector}); err != nil {
		return err
	}
	for i := range list.Items {
		existing := change{object: &list.Items[i]}
		o.initial = append(o.initial, existing)
		o.live.apply(existing)
	}

	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, list.GetResourceVersion(), &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
			return c.Watch(ctx, kube.UnstructuredList(kind), &client.ListOptions{Namespace: o.options.Namespace, FieldSelector: selector, Raw: &raw})
		},
	})
	if err != nil {
		return err
	}
	o.running.Go(func() {
		for event := range watcher.ResultChan() {
			o.record(event)
		}
	})
	return nil
}

func (o *Observer) record(event watch.Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	object, isObject := event.Object.(*unstructured.Unstructured)
	if event.Type == watch.Error || !isObject {
		o.broken = append(o.broken, fmt.Sprintf("the observer lost its watch: %v", event.Object))
		return
	}
	latest := change{object: object, deleted: event.Type == watch.Deleted, seen: time.Now()}
	o.changes = append(o.changes, latest)
	o.live.apply(latest)
	o.tell()
}

func (o *Observer) tell() {
	if o.options.OnChange == nil {
		return
	}
	// A slice can arrive before the pod that it names.
	if now := o.live.endpoints(o.options.Service); !slices.Equal(now, o.told) && !slices.Contains(now, Endpoint{}) {
		o.told = now
		o.options.OnChange(now)
	}
}

// Stop ends the recording and judges it.
func (o *Observer) Stop() Report {
	o.stop()
	o.running.Wait()
	// Watches of different kinds arrive in any order. One etcd numbers all writes, which gives the true one.
	slices.SortStableFunc(o.changes, func(a, b change) int { return cmp.Compare(revision(a), revision(b)) })
	report := judge(o.options, o.initial, o.changes)
	report.Faults = append(report.Faults, o.broken...)
	return report
}

func revision(c change) uint64 {
	number, _ := strconv.ParseUint(c.object.GetResourceVersion(), 10, 64)
	return number
}
