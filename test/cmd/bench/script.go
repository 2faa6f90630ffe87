package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/flagger"
	"github.com/canary-revert/revert/test/internal/sample"
)

// script is the baseline: the least that takes a fleet to the same end. It checks nothing, stores nothing, and cannot be resumed.
func (f fleet) script(ctx context.Context) (time.Duration, error) {
	available := map[string]chan struct{}{}
	for _, app := range f {
		available[app.Canary.Name] = make(chan struct{})
	}
	inFlight := semaphore.NewWeighted(clients)
	signalled := sets.New[string]()
	return timed(ctx,
		func(ctx context.Context) error {
			group, ctx := errgroup.WithContext(ctx)
			for _, app := range f {
				group.Go(func() error { return handBackBarely(ctx, app, inFlight, available[app.Canary.Name]) })
			}
			return group.Wait()
		},
		func(ctx context.Context) error {
			return await(ctx, f, &appsv1.DeploymentList{}, func(target *appsv1.Deployment) bool {
				if target == nil || available[target.Name] == nil || target.Status.AvailableReplicas < pods {
					return false
				}
				if !signalled.Has(target.Name) {
					signalled.Insert(target.Name)
					close(available[target.Name])
				}
				return true
			})
		})
}

func handBackBarely(ctx context.Context, app *sample.App, inFlight *semaphore.Weighted, available <-chan struct{}) error {
	name := app.Canary.Name
	send := func(requests ...func() error) error {
		if err := inFlight.Acquire(ctx, 1); err != nil {
			return err
		}
		defer inFlight.Release(1)
		for _, request := range requests {
			if err := request(); err != nil {
				return err
			}
		}
		return nil
	}
	patch := func(obj client.Object, spec string) func() error {
		return func() error {
			return app.Client.Patch(ctx, obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":%s}`, spec)))
		}
	}
	remove := func(obj client.Object) func() error { return func() error { return app.Client.Delete(ctx, obj) } }

	if err := send(patch(app.Canary, `{"suspend":true}`), patch(app.Target, fmt.Sprintf(`{"replicas":%d}`, pods))); err != nil {
		return err
	}
	select {
	case <-available:
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := send(patch(app.Service, fmt.Sprintf(`{"selector":{"app":%q}}`, name))); err != nil {
		return err
	}
	if err := pause(ctx, drain); err != nil {
		return err
	}
	return send(remove(&appsv1.Deployment{ObjectMeta: app.Meta(name + flagger.PrimarySuffix)}),
		remove(app.ServiceNamed(name+flagger.PrimarySuffix)), remove(app.ServiceNamed(name+flagger.CanarySuffix)), remove(app.Canary))
}
