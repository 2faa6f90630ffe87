package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/snapshot"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/test/internal/localcluster"
	"github.com/canary-revert/revert/test/internal/sample"
)

const (
	pods             = 2
	appsPerNamespace = 50
	// clients is how many requests the benchmark has in flight.
	clients = 50
	// settleTime lets the garbage collector and the EndpointSlice controller finish, for each 100 applications.
	settleTime = 3 * time.Second
)

type fleet []*sample.App

func each[T any](items []T, do func(T) error) error {
	var group errgroup.Group
	group.SetLimit(clients)
	for _, item := range items {
		group.Go(func() error { return do(item) })
	}
	return group.Wait()
}

func deployFleet(ctx context.Context, c client.WithWatch, size int, by worker) (fleet, error) {
	apps := make(fleet, size)
	for i := range apps {
		app := sample.New(c, fmt.Sprintf("team-%d", i/appsPerNamespace)).Named(fmt.Sprintf("app%d", i))
		kube.Annotate(sample.Template(app.Target), localcluster.StartAfter, "5s")
		app.Canary.Spec.Analysis.Interval, app.Canary.Spec.RevertOnDeletion = "1m", by == byFlagger
		if i%appsPerNamespace == 0 {
			if err := c.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: app.Namespace}}); err != nil {
				return nil, err
			}
		}
		apps[i] = app
	}
	if err := each(apps, func(app *sample.App) error {
		return errors.Join(c.Create(ctx, app.Target), c.Create(ctx, app.Service), c.Create(ctx, app.Canary))
	}); err != nil {
		return nil, err
	}

	if err := await(ctx, apps, &flaggerv1.CanaryList{}, func(canary *flaggerv1.Canary) bool {
		return canary != nil && canary.Status.Phase == flaggerv1.CanaryPhaseInitialized && (len(canary.Finalizers) > 0 || by == byScript || by == byRepair)
	}); err != nil {
		return nil, err
	}
	return apps, apps.awaitPods(ctx, 0)
}

// floor is how long the cluster takes to start the targets' pods, with no hand-back. It stops them again.
func (f fleet) floor(ctx context.Context) (time.Duration, error) {
	scale := func(replicas int32) (time.Duration, error) {
		if err := f.settle(ctx); err != nil {
			return 0, err
		}
		patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas))
		return timed(ctx,
			func(ctx context.Context) error {
				return each(f, func(app *sample.App) error { return app.Client.Patch(ctx, app.Target, patch) })
			},
			func(ctx context.Context) error { return f.awaitPods(ctx, replicas) })
	}
	took, err := scale(pods)
	if err != nil {
		return 0, err
	}
	if _, err := scale(0); err != nil {
		return 0, err
	}
	return took, nil
}

func (f fleet) settle(ctx context.Context) error {
	return pause(ctx, settleTime*time.Duration(1+len(f)/100))
}

// delete returns the time from the first deletion until the last Canary, and the last plan, is gone.
func (f fleet) delete(ctx context.Context, guarded bool) (time.Duration, error) {
	return timed(ctx,
		func(ctx context.Context) error {
			return each(f, func(app *sample.App) error { return app.Client.Delete(ctx, app.Canary) })
		},
		func(ctx context.Context) error {
			// A plan outlives its Canary.
			if guarded {
				return await(ctx, f, &v1alpha1.RevertPlanList{}, func(plan *v1alpha1.RevertPlan) bool { return plan == nil })
			}
			return await(ctx, f, &flaggerv1.CanaryList{}, func(canary *flaggerv1.Canary) bool { return canary == nil })
		})
}

// timed measures from the start of act to the end of wait, whose first list is not part of the time.
func timed(ctx context.Context, act, wait func(context.Context) error) (time.Duration, error) {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return wait(ctx) })
	var began time.Time
	group.Go(func() error {
		if err := pause(ctx, 2*time.Second); err != nil {
			return err
		}
		began = time.Now()
		return act(ctx)
	})
	err := group.Wait()
	return time.Since(began), err
}

func (f fleet) awaitPods(ctx context.Context, count int32) error {
	return await(ctx, f, &appsv1.DeploymentList{}, func(target *appsv1.Deployment) bool {
		return target != nil && *target.Spec.Replicas == count && target.Status.Replicas == count && target.Status.AvailableReplicas == count
	})
}

// checkHandedBack keeps a hand-back that skipped its work from counting as a fast one.
func (f fleet) checkHandedBack(ctx context.Context, pods int32) error {
	return each(f, func(app *sample.App) error {
		target, err := sample.Get(ctx, app, app.Target)
		if err != nil {
			return err
		}
		damage, err := app.Damage(ctx)
		if err != nil {
			return err
		}
		receipt := snapshot.ReceiptOn(target)
		if len(damage) > 0 || sample.ReadyPods(target) != pods || receipt == nil || receipt.Outcome != v1alpha1.OutcomeHandedBack {
			return fmt.Errorf("%s was not handed back: %q", target.GetName(), damage)
		}
		return nil
	})
}

// await watches a kind until the object named after each application has met a condition. A deleted one is nil.
func await[T client.Object](ctx context.Context, f fleet, list client.ObjectList, met func(T) bool) error {
	pending := sets.New[string]()
	for _, app := range f {
		pending.Insert(app.Canary.Name)
	}
	see := func(item runtime.Object, deleted bool) {
		var obj T
		if !deleted {
			obj = item.(T)
		}
		if met(obj) {
			pending.Delete(item.(T).GetName())
		}
	}

	c := f[0].Client
	if err := c.List(ctx, list); err != nil {
		return err
	}
	_ = meta.EachListItem(list, func(item runtime.Object) error { see(item, false); return nil }) // It is a list.
	changes, err := watchtools.NewRetryWatcherWithContext(ctx, list.GetResourceVersion(), &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
			return c.Watch(ctx, list, &client.ListOptions{Raw: &raw})
		},
	})
	if err != nil {
		return err
	}
	defer changes.Stop()
	for pending.Len() > 0 {
		change, open := <-changes.ResultChan()
		if !open || change.Type == watch.Error {
			return fmt.Errorf("the watch ended with %d applications to go: %v", pending.Len(), change.Object)
		}
		see(change.Object, change.Type == watch.Deleted)
	}
	return nil
}
