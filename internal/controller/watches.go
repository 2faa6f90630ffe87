package controller

import (
	"context"
	"errors"
	"strings"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/canary-revert/revert/internal/decide"
	"github.com/canary-revert/revert/internal/flagger"
	"github.com/canary-revert/revert/internal/snapshot"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/scaler"
)

// Cache indexes. The cache may be shared with other controllers.
const (
	// byTarget finds Canaries by their target's Kind/name.
	byTarget = v1alpha1.Prefix + "target"
	// byName finds plans by the stem of any object that they may concern.
	byName = v1alpha1.Prefix + "name"
	// byService finds EndpointSlices by their Service's stem.
	byService = v1alpha1.Prefix + "service"
)

// stem gives an application's copies one index key between them. Each key costs as much memory as a small object.
func stem(name string) string {
	for {
		shorter := strings.TrimSuffix(strings.TrimSuffix(name, flagger.PrimarySuffix), flagger.CanarySuffix)
		if shorter == name {
			return name
		}
		name = shorter
	}
}

// watch has every change that matters wake the right plan, ahead of its backoff.
func (r *reconciler) watch(ctx context.Context, c controller.Controller, informers cache.Cache) error {
	errs := []error{
		informers.IndexField(ctx, &flaggerv1.Canary{}, byTarget, func(obj client.Object) []string {
			return []string{snapshot.TargetOf(obj.(*flaggerv1.Canary))}
		}),
		informers.IndexField(ctx, &v1alpha1.RevertPlan{}, byName, func(obj client.Object) []string {
			stems := sets.New[string]()
			for _, name := range r.engine.Reader().Names(obj.(*v1alpha1.RevertPlan)) {
				stems.Insert(stem(name))
			}
			return stems.UnsortedList()
		}),
		informers.IndexField(ctx, &discoveryv1.EndpointSlice{}, byService, func(obj client.Object) []string {
			return []string{stem(obj.GetLabels()[discoveryv1.LabelServiceName])}
		}),
		c.Watch(source.Kind(informers, &flaggerv1.Canary{}, handler.TypedEnqueueRequestsFromMapFunc(r.onCanary))),
		c.Watch(source.Kind(informers, &v1alpha1.RevertPlan{}, handler.TypedEnqueueRequestsFromMapFunc(r.onPlan))),
		c.Watch(source.Func(r.queue.start)),
	}
	for _, obj := range []client.Object{
		&appsv1.Deployment{}, &appsv1.DaemonSet{}, &corev1.Service{}, &discoveryv1.EndpointSlice{}, &autoscalingv2.HorizontalPodAutoscaler{},
	} {
		errs = append(errs, r.watchRelated(c, informers, obj))
	}
	return errors.Join(errs...)
}

func (r *reconciler) watchRelated(c controller.Controller, informers cache.Cache, obj client.Object) error {
	return c.Watch(source.Kind(informers, obj, listing{handler.EnqueueRequestsFromMapFunc(r.onRelated), r.engine.Reader().Lists}))
}

// listing makes sure that the pass which a new object wakes finds it in the shared lists.
type listing struct {
	handler.EventHandler
	lists *snapshot.Lists
}

func (l listing) Create(ctx context.Context, created event.CreateEvent, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) {
	l.lists.Forget(created.Object)
	l.EventHandler.Create(ctx, created, queue)
}

func (r *reconciler) onCanary(ctx context.Context, canary *flaggerv1.Canary) []reconcile.Request {
	// The garbage collector removes this finalizer within moments: a pass may never see it, but the watch does.
	if decide.Orphaned(canary) && r.share.selects(canary) && controllerutil.ContainsFinalizer(canary, v1alpha1.Finalizer) {
		r.orphaned.Store(canary.UID, true)
	}
	// It may claim the target of another Canary's hand-back.
	return append(r.plansNaming(ctx, canary.Namespace, canary.Spec.TargetRef.Name, false), requestFor(canary))
}

func (r *reconciler) onPlan(_ context.Context, plan *v1alpha1.RevertPlan) []reconcile.Request {
	r.queue.notice(plan)
	return []reconcile.Request{requestFor(plan)}
}

func (r *reconciler) onRelated(ctx context.Context, obj client.Object) []reconcile.Request {
	if slice, isSlice := obj.(*discoveryv1.EndpointSlice); isSlice {
		return r.plansNaming(ctx, slice.Namespace, slice.Labels[discoveryv1.LabelServiceName], false)
	}
	name := obj.GetName()
	if s := scaler.Wrap(obj); s != nil {
		name = s.Scales().Name
	}
	return r.plansNaming(ctx, obj.GetNamespace(), name, true)
}

func (r *reconciler) plansNaming(ctx context.Context, namespace, name string, guardedToo bool) []reconcile.Request {
	var plans v1alpha1.RevertPlanList
	if err := r.client.List(ctx, &plans, client.InNamespace(namespace), client.MatchingFields{byName: stem(name)}, client.UnsafeDisableDeepCopy); err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Cannot find the plans that a change concerns")
	}
	var requests []reconcile.Request
	for i := range plans.Items {
		if plan := &plans.Items[i]; guardedToo || plan.Status.Phase != v1alpha1.PhaseGuarded {
			requests = append(requests, requestFor(plan))
		}
	}
	return requests
}

func requestFor(obj client.Object) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKeyFromObject(obj)}
}
