package controller

import (
	"context"
	"sync"
	"time"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/lifecycle"
	"github.com/canary-revert/revert/internal/snapshot"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// leavingGrace is how long a Canary that has left the selector stays guarded,
// so that the controller whose selector it has entered can take the plan over whole.
const leavingGrace = 10 * time.Second

// reconciler decides whether and when a Canary gets a pass. The engine does the rest.
type reconciler struct {
	share  share
	client client.Client
	engine *lifecycle.Engine
	queue  *queue
	pacer  pacer
	// stale spaces out the passes that follow a stale read. The watch that ends the staleness wakes one sooner.
	stale workqueue.TypedRateLimiter[client.ObjectKey]
	// orphaned holds the UIDs of Canaries seen with the orphan finalizer, until their plans say so.
	orphaned sync.Map
	// leaving holds, by key, when a Canary was first seen outside the selector.
	leaving sync.Map
}

// Reconcile implements reconcile.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	retryAfter, err := r.reconcile(ctx, request.NamespacedName)
	if kube.Stale(err) {
		log.FromContext(ctx).V(1).Info("Looking again", "why", err.Error())
		return reconcile.Result{RequeueAfter: r.stale.When(request.NamespacedName)}, nil
	}
	r.stale.Forget(request.NamespacedName)
	if seconds, told := apierrors.SuggestsClientDelay(err); told && seconds > 0 {
		return reconcile.Result{RequeueAfter: time.Duration(seconds) * time.Second}, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: retryAfter}, nil
}

func (r *reconciler) reconcile(ctx context.Context, key client.ObjectKey) (retryAfter time.Duration, err error) {
	canary, plan, err := snapshot.Find(ctx, r.client, key)
	if err != nil {
		return 0, err
	}
	if !r.share.includes(canary, plan) {
		r.queue.leave(key)
		r.leaving.Delete(key)
		r.pacer.forget(key)
		return 0, nil
	}
	if plan != nil {
		if _, err := kube.Patch(ctx, r.client, plan, func() { kube.Unannotate(plan, v1alpha1.PingAnnotation) }); err != nil {
			return 0, err
		}
	}
	situation := situationOf(ctx, r.client, canary, plan)
	if left := max(r.leavingFor(key, canary), r.pacer.restFor(key, situation, time.Now())); left > 0 {
		return left, nil
	}

	ctx, spent := countCalls(ctx)
	progress, err := r.pass(ctx, canary, plan)
	if err != nil {
		return 0, err
	}
	// A blocked hand-back gives up its place, so that it delays no other.
	if progress.Finished || progress.Plan == nil || progress.Plan.Status.Phase != v1alpha1.PhaseReverting {
		r.queue.leave(key)
	}
	if progress.Plan != nil && progress.Plan.Status.Phase == v1alpha1.PhaseBlocked {
		r.pacer.noteBlocked(key, situation, spent, time.Now())
	}
	return progress.RetryAfter, nil
}

func (r *reconciler) pass(ctx context.Context, canary *flaggerv1.Canary, plan *v1alpha1.RevertPlan) (lifecycle.Progress, error) {
	driver := lifecycle.Driver{Wants: r.share.wants, GuardedBy: r.share.selector.String()}
	if plan == nil {
		return r.engine.Pass(ctx, driver, canary, nil)
	}
	uid := plan.Spec.CanaryUID
	_, driver.SawOrphaning = r.orphaned.Load(uid)
	progress, err := r.engine.Pass(ctx, driver, canary, plan)
	if err == nil && driver.SawOrphaning {
		r.orphaned.Delete(uid)
	}
	return progress, err
}

// leavingFor returns how much longer a live Canary outside the selector is left as it is.
func (r *reconciler) leavingFor(key client.ObjectKey, canary *flaggerv1.Canary) time.Duration {
	if canary == nil || kube.Deleting(canary) || r.share.selects(canary) {
		r.leaving.Delete(key)
		return 0
	}
	since, _ := r.leaving.LoadOrStore(key, time.Now())
	return leavingGrace - time.Since(since.(time.Time))
}
