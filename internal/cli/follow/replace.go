package follow

import (
	"context"
	"errors"
	"fmt"
	"time"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/cli"
	"github.com/canary-revert/revert/internal/cli/inspect"
	"github.com/canary-revert/revert/internal/decide"
	"github.com/canary-revert/revert/internal/gitops"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/lifecycle/engine"
	"github.com/canary-revert/revert/internal/ownerless"
	"github.com/canary-revert/revert/internal/ownership"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/internal/replace"
	"github.com/canary-revert/revert/internal/snapshot"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// Swap is one Canary's replacement. Old may be gone. Made is set if an earlier run has created the new one.
type Swap struct {
	replace.Manifest
	Old  inspect.Application
	Made bool
}

// Replace has the old Canary make way, creates the new one, and follows until that has the primary and Flagger has initialized it.
func (f *Follower) Replace(ctx context.Context, swap Swap) cli.Status {
	key := client.ObjectKeyFromObject(swap.Canary)
	t := &tracker{Follower: f, Application: swap.Old, shownAs: key.Name}
	if !swap.Old.Gone() {
		if status, madeWay := t.makeWay(ctx, swap); !madeWay {
			return status
		}
	}
	var err error
	if !swap.Made {
		err = f.create(ctx, swap.Manifest)
	}
	if err == nil && !t.Gone() {
		// The plan's last word is that it waits for this Canary, which may have counted as a block by now.
		t.pinged = time.Now()
		if err = t.followWhile(ctx, inspect.Application.Active); err != nil || t.Active() {
			return t.result(ctx, err)
		}
	}
	if err != nil {
		return cli.NewStatus(key, cli.PhaseFailed, err.Error())
	}
	t.Application = inspect.Application{Key: key}
	return t.settleIn(ctx)
}

// makeWay deletes the old Canary, and follows until only its plan is left.
func (t *tracker) makeWay(ctx context.Context, swap Swap) (status cli.Status, done bool) {
	tidying, cancel := forTidying(ctx)
	defer cancel()
	request, old := policy.Request{Replace: true}, swap.Old
	if swap.Made && (old.Canary == nil || old.Key.Name == swap.Canary.Name) {
		return status, true
	}
	if err := t.begin(ctx, old.Canary, request); err != nil {
		// The annotation would have a later deletion wait for a Canary that never comes.
		if old.Lives() {
			err = errors.Join(err, t.withdraw(tidying, old.Canary, request.Apply))
		}
		return t.result(ctx, err), false
	}
	underWay := func(app inspect.Application) bool {
		nameIsFree := app.Canary == nil || app.Key.Name != swap.Canary.Name
		return !nameIsFree || app.Active() && (app.Plan == nil || app.Plan.Status.Reason != v1alpha1.ReasonAwaitingCanary)
	}
	err := t.followWhile(ctx, underWay)
	return t.result(ctx, err), err == nil && !underWay(t.Application)
}

// create leaves no claim on the Canary's fields, with which the user's next server-side apply would conflict.
func (f *Follower) create(ctx context.Context, manifest replace.Manifest) error {
	return Poll(ctx, pollInterval, func() (bool, error) {
		canary, err := kube.Find(ctx, f.Client, manifest.Canary.Namespace, manifest.Canary.Name, &flaggerv1.Canary{})
		switch {
		case err != nil:
			return false, err
		case canary == nil:
			if err := kube.Create(ctx, f.Client, manifest.Written.DeepCopy()); err != nil {
				return false, err
			}
			return false, nil
		case snapshot.TargetOf(canary) != snapshot.TargetOf(manifest.Canary) || len(manifest.Changes(canary)) > 0 && !gitops.HasOurClaims(canary.ManagedFields):
			return true, fmt.Errorf("another writer has created Canary/%s meanwhile, and it gets the primary", canary.Name)
		}
		_, err = kube.Patch(ctx, f.Client, canary, func() { gitops.DropOurClaims(canary) })
		return true, err
	})
}

// settleIn waits for Flagger, which would take a revision that came sooner for promoted.
func (t *tracker) settleIn(ctx context.Context) cli.Status {
	status := cli.NewStatus(t.Key, v1alpha1.PhaseReverting, "waiting for Flagger to initialize the new Canary")
	err := t.poll(ctx, func() (bool, error) {
		if !t.Lives() {
			return false, errors.New("the new Canary has been deleted")
		}
		app, err := t.Engine.Reader().Observe(ctx, t.Canary, nil)
		if err == nil && decide.Adoptable(app) {
			err = ownerless.Give(ctx, t.Engine.Client(), t.Engine.Reader(), app, ownership.Owners{Canary: t.Canary})
		}
		// With no controller, a finalizer would only hang the Canary's deletion.
		if err == nil && t.Plan != nil && t.Plan.Spec.GuardedBy == engine.CommandLine {
			err = t.unguard(ctx)
		}
		if err != nil || !t.Lives() {
			return false, err
		}
		switch phase := t.Canary.Status.Phase; {
		case t.Canary.Spec.Suspend || phase != "" && phase != flaggerv1.CanaryPhaseInitializing:
			status.Phase, status.Message = v1alpha1.PhaseDone, "replaced: the new Canary has the primary"
		case time.Since(t.Canary.CreationTimestamp.Time) > time.Duration(t.Canary.GetProgressDeadlineSeconds())*time.Second:
			status.Phase, status.Message = v1alpha1.PhaseBlocked, "the new Canary has the primary, but Flagger has not initialized it"
			status.Remedies = []cli.Remedy{{Effect: "See what Flagger says", Command: t.Command(t.Key.Namespace, "kubectl", "describe", "canary", t.Key.Name)}}
		default:
			t.Progress.Update(status)
		}
		return !status.Running(), nil
	})
	if err != nil && ctx.Err() == nil {
		status.Phase, status.Message = cli.PhaseFailed, err.Error()
	}
	return status
}
