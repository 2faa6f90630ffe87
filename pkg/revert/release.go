package revert

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/footprint"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/mesh"
)

// release removes what Flagger made, and only then lets the Canary go: one that is
// created a moment later must not find a primary that is about to be collected.
func release(ctx context.Context, p *Pass) (Result, error) {
	if p.keepsCanary() {
		return keep(ctx, p)
	}
	if p.outcome == v1alpha1.OutcomePreserved {
		// A late promotion would give its copies to the Canary again, and they would be collected.
		if result, err := p.awaitFlagger(ctx); err != nil || !result.finished() {
			return result, err
		}
	}
	if err := p.commit(ctx); err != nil {
		return Result{}, err
	}
	if err := p.handOverTarget(ctx); err != nil {
		return Result{}, err
	}

	if p.outcome == v1alpha1.OutcomePreserved {
		if err := p.app.EditOwned(ctx, p.app.Disown); err != nil {
			return Result{}, err
		}
	} else if result, err := p.removeGenerated(ctx); err != nil || !result.finished() {
		return result, err
	}

	if err := footprint.LetGo(ctx, p.Client, p.Canary); err != nil {
		return Result{}, err
	}
	if err := footprint.RemovePlan(ctx, p.Client, p.Plan); err != nil {
		return Result{}, err
	}
	// Only the caller's copy is left to say so.
	p.ledger.Report(p.now(), v1alpha1.PhaseDone, StepRelease, v1alpha1.Reason(p.outcome), fmt.Sprintf(farewells[p.outcome], p.Plan.Spec.Target))
	p.ledger.Tell(ctx, p.Plan.Status.Reason, "%s", p.Plan.Status.Message)
	return Done(), nil
}

// releaseStands reports whether a release that has begun goes on. The earlier steps would undo
// its work, so they run again only if the primary is still there and turns out to be needed.
func (p *Pass) releaseStands() bool {
	app, status := p.app, p.Plan.Status
	switch {
	case status.Receipt.Kept:
		return !app.FlaggerRoutes()
	case app.Primary == nil:
		return true
	case status.Receipt.Outcome == v1alpha1.OutcomeTargetGone:
		return app.Target == nil
	case status.Receipt.Outcome == v1alpha1.OutcomeHandedBack:
		return app.Target != nil && (app.Target.ReadyPods() > 0 || !app.PrimaryServes()) &&
			app.Primary.Size() <= status.PrimaryPeak && !app.FlaggerRoutes()
	default:
		return true
	}
}

// commit stores the outcome before anything is removed, since what it was decided from will be gone.
func (p *Pass) commit(ctx context.Context) error {
	// Removing the primary checks its version. If that has changed, releaseStands looks again.
	var primary []client.Object
	if p.app.Primary != nil {
		primary = append(primary, p.app.Primary.Object())
	}
	if p.Plan.Status.Receipt != nil {
		return p.app.Confirm(ctx, primary...)
	}

	receipt, err := p.leaveReceipt(ctx, primary...)
	if err != nil {
		return err
	}
	p.Plan.Status.Receipt = receipt
	p.ledger.Report(p.now(), v1alpha1.PhaseReverting, StepRelease, v1alpha1.Reason(p.outcome), "releasing the Canary")
	if err := p.ledger.Save(ctx); err != nil {
		return err
	}
	if p.timedOut != "" {
		p.ledger.Warn(ctx, v1alpha1.ReasonTimedOut, "Gave up after %s, as on-timeout=%s asks, at step %s", p.policy.Timeout, p.policy.OnTimeout, p.timedOut)
	}
	return nil
}

// leaveReceipt confirms all that the outcome was decided from, but for the excepted objects, and notes it on the target.
func (p *Pass) leaveReceipt(ctx context.Context, excepted ...client.Object) (*v1alpha1.Receipt, error) {
	receipt := &v1alpha1.Receipt{
		At: metav1.NewTime(p.now()), Outcome: p.outcome, Canary: p.Plan.Name, Kept: p.keepsCanary(), Preserved: p.app.Unowned(),
	}
	if restoration := p.Plan.Status.Restoration; restoration != nil {
		receipt.SetAside, receipt.Cloned = restoration.SetAside, restoration.Cloned
	}
	if p.outcome == v1alpha1.OutcomePreserved {
		owned, err := p.app.Owned(ctx)
		if err != nil {
			return nil, err
		}
		for _, obj := range owned {
			receipt.Preserved = append(receipt.Preserved, kube.Describe(obj))
		}
	}

	if target := p.app.TargetObject(); target != nil {
		if err := p.app.Confirm(ctx, append(excepted, target)...); err != nil {
			return nil, err
		}
		encoded, _ := json.Marshal(receipt) // API types always encode.
		if _, err := kube.Patch(ctx, p.Client, target, func() { kube.Annotate(target, v1alpha1.ReceiptAnnotation, string(encoded)) }); err != nil {
			return nil, err
		}
	}
	return receipt, p.app.Confirm(ctx, excepted...)
}

// handOverTarget takes revert's and Flagger's last holds off the target.
func (p *Pass) handOverTarget(ctx context.Context) error {
	// A preserved target that was never held stays paused, as Flagger left it. A kept Canary's is the user's already.
	status := p.Plan.Status
	if status.Hold != nil || p.outcome != v1alpha1.OutcomePreserved && !status.Receipt.Kept {
		if err := p.app.LiftHold(ctx); err != nil {
			return err
		}
	}
	if p.app.Direct == nil || p.outcome == v1alpha1.OutcomePreserved {
		return nil
	}
	// Not earlier: a run of Flagger's that finds its note on a Knative Service missing crashes.
	target := p.app.Direct.Object()
	_, err := kube.Patch(ctx, p.Client, target, func() { p.app.Direct.Unmark(target) })
	return err
}

func (p *Pass) removeGenerated(ctx context.Context) (Result, error) {
	routes := p.app.DisposableRoutes(p.outcome == v1alpha1.OutcomeTargetGone)
	if p.outcome == v1alpha1.OutcomeTargetGone {
		if err := p.restoreUsersObjects(ctx, routes); err != nil {
			return Result{}, err
		}
	}
	owned, err := p.app.Owned(ctx)
	if err != nil {
		return Result{}, err
	}
	for _, route := range routes {
		if !p.app.Owns(route) {
			owned = append(owned, route)
		}
	}

	// The primary goes first. Flagger's Services still show which label pins the apex, so they go last.
	if primary := p.app.Primary; primary != nil && p.app.Owns(primary.Object()) {
		if err := p.remove(ctx, primary.Object()); err != nil {
			return Result{}, err
		}
		owned = slices.Delete(owned, 0, 1)
	}
	if result, err := p.unpinApex(ctx); err != nil || !result.finished() {
		return result, err
	}
	for _, obj := range slices.Backward(owned) {
		if err := p.remove(ctx, obj); err != nil {
			return Result{}, err
		}
	}
	return Done(), nil
}

// remove deletes a generated object, unless another Canary shares it.
func (p *Pass) remove(ctx context.Context, obj client.Object) error {
	if !p.app.Shared(obj) {
		return kube.Delete(ctx, p.Client, obj)
	}
	_, err := kube.Patch(ctx, p.Client, obj, func() { p.app.Disown(obj) })
	return err
}

// restoreUsersObjects cleans up what no owner will collect. Left as they are, the user's Service
// and routes would not serve a target that comes back, and Flux would never repair them.
func (p *Pass) restoreUsersObjects(ctx context.Context, going []*unstructured.Unstructured) error {
	app := p.app
	if app.Apex != nil && !app.Owns(app.Apex) && app.Pods.Label != "" {
		if err := p.pointApexAtTarget(ctx); err != nil {
			return err
		}
	}
	for _, change := range app.RouteChanges() {
		if change.Action == mesh.Create || slices.Contains(going, app.RouteLike(change.Object)) {
			continue
		}
		if err := p.apply(ctx, change); err != nil {
			return err
		}
	}
	return nil
}

var farewells = map[v1alpha1.Outcome]string{
	v1alpha1.OutcomeHandedBack: "%s is handed back",
	v1alpha1.OutcomePreserved:  "The primary of %s goes on serving, without an owner",
	v1alpha1.OutcomeReleased:   "%s is released without waiting for it to serve",
	v1alpha1.OutcomeTargetGone: "%s is gone, so there is nothing to hand back",
}
