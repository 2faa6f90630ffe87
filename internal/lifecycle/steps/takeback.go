package steps

import (
	"cmp"
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/decide"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/lifecycle/pass"
	"github.com/canary-revert/revert/internal/snapshot"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// This file moves traffic from the target to the primary, for the shield and for every way out.

const (
	wayOut = "the hand-back was stopped"
	// GrowthPatience is how long a way out waits for pods, if the timeout is longer.
	GrowthPatience = 2 * time.Minute
)

// ReturnTraffic is the shield of a mode in which the target is not to serve.
func ReturnTraffic(ctx context.Context, p *pass.Pass) (err error) {
	app := p.App
	// Before the first promotion, and after one that failed, Flagger itself has the target serve.
	targetIsMeant := (!decide.EverPromoted(app) || app.Flagger().PromotionFailed()) && app.Target != nil && app.Target.ReadyPods() > 0
	switch {
	case p.Status().Receipt != nil:
		return nil // The traffic is where the receipt says.
	case app.Podless != nil:
		err = takeBackFromPodless(ctx, p)
	case app.Primary == nil || app.Target == nil && !app.PrimaryServes() || targetIsMeant:
	case !targetHasTraffic(p):
		err = divertCanaryService(ctx, p)
	default:
		err = takeBack(ctx, p, wayOut, divertForGood)
	}
	return cmp.Or(err, app.Unread.Routes)
}

// ReturnApex undoes a hand-back's move for a Flagger that is about to take over, and that would not grow the primary first.
// The weights of the routes are that Flagger's business.
func ReturnApex(ctx context.Context, p *pass.Pass) error {
	if app := p.App; p.Status().Fence == nil || app.Primary == nil || !app.ApexOnTarget() || !decide.EverPromoted(app) {
		return nil
	}
	return takeBack(ctx, p, wayOut, divertApex)
}

// diversion gives traffic to the primary, for a cause that a setback may quote.
type diversion func(ctx context.Context, p *pass.Pass, cause string) error

// takeBack grows the primary, and diverts the traffic to it once it can carry what the target does.
func takeBack(ctx context.Context, p *pass.Pass, cause string, divert diversion) error {
	app := p.App
	growing := growPrimary(ctx, p)
	switch {
	case kube.Stale(growing):
		return growing
	case decide.PrimaryCanCarry(app):
	// What a rollout has routed to an unpromoted revision must not stay there for good.
	case !app.ApexOnTarget() && app.PrimaryServes() && (growing != nil || p.HasWaited(pass.Shield, GrowthPatience)):
	case growing != nil:
		return growing
	default:
		err := AwaitPods(ctx, p, app.Primary, v1alpha1.ReasonPrimaryNotReady,
			"%s must have %d ready pods to take the traffic back", kube.Describe(app.Primary.Object()), decide.PrimarySize(app))
		if wait := pass.HaltOf(err); wait != nil && cause == Unpromoted {
			wait.Message += ". To keep the target's revision instead, set " + v1alpha1.RevisionAnnotation + "=latest"
		}
		if err != nil {
			return err
		}
	}
	return cmp.Or(divert(ctx, p, cause), growing)
}

// growPrimary scales the primary to the target's size. An idle one reports idle metrics, so its autoscaler is held too.
func growPrimary(ctx context.Context, p *pass.Pass) error {
	app, size := p.App, decide.PrimarySize(p.App)
	primary, scalable := app.Primary.Object().(*appsv1.Deployment)
	if !scalable || app.Primary.Size() >= size {
		return nil
	}
	if err := PrimaryScaler(p).hold(ctx, size); err != nil {
		return err
	}
	if err := p.Edit(ctx, primary, func() { primary.Spec.Replicas = &size }); err != nil {
		return err
	}
	p.Record.Tell(ctx, v1alpha1.ReasonPrimaryGrown, "Scaled %s to %d pods, so that it can take the traffic back", kube.Describe(primary), size)
	return nil
}

// SettlePrimary lifts the hold on the primary's autoscaler, once its metrics have had time to show the traffic.
func SettlePrimary(ctx context.Context, p *pass.Pass) error {
	if status := p.Status(); status.PrimaryHold != nil && status.ShieldedAt != nil {
		if err := p.Pause(&status.ShieldedAt, p.Settle, v1alpha1.ReasonDraining,
			"the primary has the traffic; letting its autoscaler's metrics settle for %s", p.Settle); err != nil {
			return err
		}
	}
	return LiftPrimaryHold(ctx, p)
}

func targetHasTraffic(p *pass.Pass) bool {
	return slices.ContainsFunc(p.App.Entrances(), func(entrance *snapshot.Snapshot) bool {
		return entrance.ApexOnTarget() || slices.ContainsFunc(entrance.Routes, func(route *unstructured.Unstructured) bool {
			return kube.Changes(route, func() { entrance.Provider.Shield(entrance.App(), route) })
		})
	})
}

// divertAll gives the primary each apex, by a diversion, and each route.
func divertAll(ctx context.Context, p *pass.Pass, cause string, divert diversion) error {
	// One refusal must not leave the rest of the traffic where it is.
	err := pass.EachEntrance(func(ctx context.Context, p *pass.Pass) error { return divert(ctx, p, cause) })(ctx, p)
	if kube.Stale(err) {
		return err
	}
	return cmp.Or(DivertRoutes(ctx, p, allRoutes), err)
}

// divertForGood is divertAll, and keeps Flagger's last run from undoing that.
func divertForGood(ctx context.Context, p *pass.Pass, cause string) error {
	if err := divertAll(ctx, p, cause, divertApex); err != nil {
		return err
	}
	return divertCanaryService(ctx, p)
}

func allRoutes(entrance *snapshot.Snapshot) []*unstructured.Unstructured { return entrance.Routes }

// DivertRoutes has some routes of each entrance send everything to the primary.
func DivertRoutes(ctx context.Context, p *pass.Pass, routesOf func(*snapshot.Snapshot) []*unstructured.Unstructured) error {
	for _, entrance := range p.App.Entrances() {
		for _, route := range routesOf(entrance) {
			if err := Divert(ctx, p, route, func() { entrance.Provider.Shield(entrance.App(), route) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// relieveApex is divertApex for a target that only lacks pods. An apex that has the primary's already would lose the rest.
func relieveApex(ctx context.Context, p *pass.Pass, cause string) error {
	if p.App.ApexTooBroad() {
		return nil
	}
	return divertApex(ctx, p, cause)
}

func divertApex(ctx context.Context, p *pass.Pass, cause string) error {
	app := p.App
	if !app.ApexOnTarget() {
		return nil
	}
	if err := RememberSelector(ctx, p); err != nil {
		return err
	}
	// Only the return of traffic that revert has moved is a setback.
	if p.InsistedOn(app.Apex).Aim == selectTarget {
		if p.StopInsisting(app.Apex); isMainApex(p) {
			NoteSetback(p, cause).Returns++
		}
	}
	return Divert(ctx, p, app.Apex, BorrowApex(app, app.Pods().PrimarySelector()))
}

// Divert takes traffic from the target, if edit changes obj, and notes when.
func Divert(ctx context.Context, p *pass.Pass, obj client.Object, edit func()) error {
	if !kube.Changes(obj, edit) {
		return nil
	}
	earlier := p.Status().ShieldedAt
	p.Status().ShieldedAt = new(metav1.NewMicroTime(p.Now()))
	if _, err := p.MoveTraffic(ctx, obj, edit); err != nil {
		if earlier != nil && p.CameToNothing(err) {
			p.Status().ShieldedAt = earlier
		}
		return err
	}
	p.Record.Tell(ctx, v1alpha1.ReasonShielded, "%s sends everything to the primary", kube.Describe(obj))
	return nil
}
