package controller

import (
	"context"
	"fmt"
	"sync"
	"time"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/canary-revert/revert/internal/footprint"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/ledger"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/revert"
)

// staleRetry gives the cache time to catch up after a conflict.
const staleRetry = 200 * time.Millisecond

// reconciler works on a Canary and the plan of the same name, either of which may be missing.
type reconciler struct {
	options  Options
	client   client.Client
	loader   footprint.Loader
	pipeline *revert.Pipeline
	queue    *queue
	// orphaned holds the UIDs of Canaries seen with the orphan finalizer, until their plans say so.
	orphaned sync.Map
}

// Reconcile implements reconcile.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	retryAfter, err := r.reconcile(ctx, request.NamespacedName)
	if seconds, told := apierrors.SuggestsClientDelay(err); told {
		return reconcile.Result{RequeueAfter: time.Duration(seconds) * time.Second}, nil
	}
	switch {
	case kube.Stale(err):
		log.FromContext(ctx).V(1).Info("Looking again", "why", err.Error())
		return reconcile.Result{RequeueAfter: staleRetry}, nil
	case err != nil:
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: retryAfter}, nil
}

func (r *reconciler) reconcile(ctx context.Context, key client.ObjectKey) (retryAfter time.Duration, err error) {
	canary, err := kube.Find(ctx, r.client, key.Namespace, key.Name, &flaggerv1.Canary{})
	if err != nil {
		return 0, err
	}
	plan, err := kube.Find(ctx, r.client, key.Namespace, key.Name, &v1alpha1.RevertPlan{})
	if err != nil {
		return 0, err
	}

	switch {
	case !r.responsible(canary, plan):
		r.queue.leave(key)
		return 0, nil
	case plan != nil && (canary == nil || canary.UID != plan.Spec.CanaryUID):
		return r.withoutCanary(ctx, plan, canary)
	case !kube.Deleting(canary) && r.wants(canary):
		r.queue.leave(key)
		return 0, r.guard(ctx, canary, plan)
	case !kube.Deleting(canary):
		return 0, r.unguard(ctx, canary, plan)
	case plan == nil && !controllerutil.ContainsFinalizer(canary, v1alpha1.Finalizer):
		r.queue.leave(key)
		return 0, nil // It was never guarded, or is released and waits for someone else's finalizer.
	}

	plan, err = r.syncPlan(ctx, canary, plan)
	if kube.NamespaceTerminating(err) {
		return 0, r.abandon(ctx, canary)
	}
	if err != nil {
		return 0, err
	}
	return r.handBack(ctx, canary, plan, plan.Spec.Target)
}

// responsible tells this controller's share of the fleet from another's.
func (r *reconciler) responsible(canary *flaggerv1.Canary, plan *v1alpha1.RevertPlan) bool {
	if canary != nil && r.selects(canary) {
		return true
	}
	// Without a selector, on either side, the fleet was not divided.
	mine := r.options.Selector.String()
	return plan != nil && (plan.Spec.GuardedBy == mine || plan.Spec.GuardedBy == "" || mine == "")
}

func (r *reconciler) selects(canary *flaggerv1.Canary) bool {
	return r.options.Selector.Matches(labels.Set(canary.Labels))
}

// wants reports whether a live Canary should be guarded.
func (r *reconciler) wants(canary *flaggerv1.Canary) bool {
	return r.selects(canary) && ptr.Deref(policy.Parse(canary.Annotations, nil, policy.Defaults{}).Enabled, !r.options.OptIn)
}

// handBack makes one pass of the pipeline, unless another Canary has claimed the target. Canary is nil if it has vanished.
func (r *reconciler) handBack(ctx context.Context, canary *flaggerv1.Canary, plan *v1alpha1.RevertPlan, target v1alpha1.Reference) (time.Duration, error) {
	if passed, err := r.passToHeir(ctx, canary, plan, target); passed || err != nil {
		return 0, err
	}
	if _, seen := r.orphaned.Load(plan.Spec.CanaryUID); seen {
		if _, err := kube.PatchStatus(ctx, r.client, plan, func() { plan.Status.Orphaned = true }); err != nil {
			return 0, err
		}
		r.orphaned.Delete(plan.Spec.CanaryUID)
	}

	progress, err := r.pipeline.Run(ctx, canary, plan)
	// A blocked hand-back gives up its place, so that it delays no other.
	if plan.Status.Phase != v1alpha1.PhaseReverting {
		r.queue.leave(client.ObjectKeyFromObject(plan))
	}
	return progress.RetryAfter, err
}

// abandon releases a Canary whose namespace is being deleted, and has already taken the plan.
// Only routes outside that namespace need cleaning up.
func (r *reconciler) abandon(ctx context.Context, canary *flaggerv1.Canary) error {
	app, err := r.loader.Load(ctx, canary, revert.NewPlan(canary))
	if err != nil {
		return err
	}
	for _, route := range app.DisposableRoutes(true) {
		if err := kube.Delete(ctx, app.Client, route); err != nil {
			return err
		}
	}
	return footprint.LetGo(ctx, r.client, canary)
}

func (r *reconciler) ledger(canary *flaggerv1.Canary, plan *v1alpha1.RevertPlan) *ledger.Ledger {
	return ledger.Open(r.client, r.options.Pipeline.Recorder, canary, plan)
}

// confirmCanary checks with the API server that the Canary of that name is the cached one, or is gone as the cache says.
func (r *reconciler) confirmCanary(ctx context.Context, key client.ObjectKey, cached *flaggerv1.Canary) error {
	live, err := kube.Find(ctx, r.loader.Live, key.Namespace, key.Name, kube.Metadata(kube.KindOf(&flaggerv1.Canary{})))
	if err != nil {
		return err
	}
	if (live == nil) != (cached == nil) || live != nil && live.ResourceVersion != cached.ResourceVersion {
		return fmt.Errorf("the Canary: %w", kube.ErrStale)
	}
	return nil
}
