package controller

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/workqueue"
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

// successorGrace is how long a Canary that has left the selector stays guarded,
// so that the controller whose selector it has entered can take the plan over whole.
const successorGrace = 10 * time.Second

// reconciler works on a Canary and the plan of the same name, either of which may be missing.
type reconciler struct {
	options  Options
	client   client.Client
	loader   footprint.Loader
	pipeline *revert.Pipeline
	queue    *queue
	// local is set for a command, whose client has neither cache nor indexes.
	local bool
	// stale spaces out the passes that follow a stale read. The watch that ends the staleness wakes one sooner.
	stale workqueue.TypedRateLimiter[client.ObjectKey]
	// orphaned holds the UIDs of Canaries seen with the orphan finalizer, until their plans say so.
	orphaned sync.Map
	// leaving holds, by key, when a Canary was first seen outside the selector.
	leaving sync.Map
}

// connect builds the pipeline and the loader on a client.
func (r *reconciler) connect(c client.Client) {
	options := r.options.Pipeline
	r.client, r.pipeline = c, revert.New(c, options)
	r.loader = footprint.Loader{
		Client: c, Live: cmp.Or[client.Reader](options.Live, c), Providers: options.Providers,
		DefaultProvider: options.MeshProvider, SelectorLabels: options.SelectorLabels,
		TrackConfigs: options.ConfigTracking, IngressAnnotationsPrefix: options.IngressAnnotationsPrefix,
	}.WithMesh(options.Mesh, options.MeshLive)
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
	canary, plan, err := Find(ctx, r.client, key)
	if err != nil {
		return 0, err
	}
	if !r.responsible(canary, plan) {
		r.queue.leave(key)
		r.leaving.Delete(key)
		return 0, nil
	}
	if plan != nil && !r.local {
		if _, err := kube.Patch(ctx, r.client, plan, func() { kube.Unannotate(plan, v1alpha1.PingAnnotation) }); err != nil {
			return 0, err
		}
	}

	switch {
	case plan != nil && (canary == nil || canary.UID != plan.Spec.CanaryUID):
		return r.withoutCanary(ctx, plan, canary)
	case !kube.Deleting(canary):
		return r.alive(ctx, canary, plan)
	// A command also takes on a deletion that is stuck under Flagger's finalizer.
	case plan == nil && !controllerutil.ContainsFinalizer(canary, v1alpha1.Finalizer) &&
		(!r.local || !controllerutil.ContainsFinalizer(canary, footprint.FlaggerFinalizer)):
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

// alive guards a Canary that is not deleted, unguards it, or hands it back if its annotation asks for that.
func (r *reconciler) alive(ctx context.Context, canary *flaggerv1.Canary, plan *v1alpha1.RevertPlan) (time.Duration, error) {
	key := client.ObjectKeyFromObject(canary)
	if !r.selects(canary) {
		since, _ := r.leaving.LoadOrStore(key, time.Now())
		if left := successorGrace - time.Since(since.(time.Time)); left > 0 {
			return left, nil
		}
		r.queue.leave(key)
		return 0, r.unguard(ctx, canary, plan)
	}
	r.leaving.Delete(key)
	if !r.wants(canary) {
		r.queue.leave(key)
		return 0, r.unguard(ctx, canary, plan)
	}

	if _, err := kube.Patch(ctx, r.client, canary, func() { controllerutil.AddFinalizer(canary, v1alpha1.Finalizer) }); err != nil {
		return 0, err
	}
	// A plan without a phase has no anchors or originals yet. The guard's write brings us back.
	if plan == nil || plan.Status.Phase == "" || !policy.Of(canary).HandsBackAlive(plan) {
		r.queue.leave(key)
		return 0, r.guard(ctx, canary, plan)
	}
	if _, err := r.syncPlan(ctx, canary, plan); err != nil {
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
	asked := policy.Of(canary)
	return r.selects(canary) && ptr.Deref(asked.Enabled, !r.options.OptIn || asked.HandBack || asked.HandBackUnclear)
}

// handBack makes one pass of the pipeline, unless another Canary has claimed the target. Canary is nil if it has vanished.
func (r *reconciler) handBack(ctx context.Context, canary *flaggerv1.Canary, plan *v1alpha1.RevertPlan, target v1alpha1.Reference) (time.Duration, error) {
	switch heir, err := r.heirOf(ctx, plan, target); {
	case err != nil:
		return 0, err
	case heir != nil && canary != nil && !kube.Deleting(canary):
		r.queue.leave(client.ObjectKeyFromObject(plan))
		return 0, r.refuseShared(ctx, canary, heir, plan)
	case heir != nil:
		return 0, r.passToHeir(ctx, canary, plan, heir)
	}
	if _, seen := r.orphaned.Load(plan.Spec.CanaryUID); seen {
		if _, err := kube.PatchStatus(ctx, r.client, plan, func() { plan.Status.Orphaned = true }); err != nil {
			return 0, err
		}
		r.orphaned.Delete(plan.Spec.CanaryUID)
	}

	progress, err := r.pipeline.Run(ctx, canary, plan)
	// A blocked hand-back gives up its place, so that it delays no other.
	if progress.Finished || plan.Status.Phase == v1alpha1.PhaseBlocked {
		r.queue.leave(client.ObjectKeyFromObject(plan))
	}
	if progress.Stale {
		return 0, kube.ErrStale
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
