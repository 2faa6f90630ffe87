package cli

import (
	"context"
	"errors"
	"slices"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"

	"github.com/canary-revert/revert/internal/decide"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// begin starts a hand-back. If it cannot, it takes its annotations back: they would steer a later deletion that never asked for them.
func (t *trail) begin(ctx context.Context, request policy.Request) error {
	previewed := t.canary.DeepCopy()
	err := t.guardAndDelete(ctx, previewed, request)
	if err == nil || previewed == nil || kube.Deleting(previewed) {
		return err
	}
	tidying, cancel := t.forTidying(ctx)
	defer cancel()
	if failure := t.withdraw(tidying, previewed, request.Apply); failure != nil {
		t.note("%s may still have this run's annotations under %s. Remove them: %v", t.key, v1alpha1.Prefix, failure)
	}
	return err
}

// guardAndDelete annotates the Canary, waits until it is guarded, and deletes it unless it is to be kept.
func (t *trail) guardAndDelete(ctx context.Context, previewed *flaggerv1.Canary, request policy.Request) error {
	if err := poll(ctx, func() (bool, error) { return true, t.annotate(ctx, previewed, request) }); err != nil || t.canary == nil {
		return err
	}
	if kube.Deleting(t.canary) {
		if t.guarded() {
			return nil
		}
		// No controller takes on a deletion that it did not guard.
		return poll(ctx, func() (bool, error) {
			_, err := t.engine.PassByHand(ctx, t.key)
			return true, err
		})
	}

	if err := t.awaitGuard(ctx, request); err != nil || t.canary == nil || request.KeepCanary {
		return err
	}
	return poll(ctx, func() (bool, error) {
		if err := t.refresh(ctx); err != nil || t.canary == nil {
			return true, err
		}
		if t.canary.UID != previewed.UID || !slices.Contains(t.canary.Finalizers, v1alpha1.Finalizer) {
			return true, errors.New("the Canary was replaced or unguarded after the preview")
		}
		// As late as can be, so that even a command that is killed is unlikely to leave them behind.
		if _, err := kube.Patch(ctx, t.client, t.canary, func() { request.Steer(t.canary) }); err != nil || kube.Deleting(t.canary) {
			return true, err
		}
		// Without the version check, a Canary that was unguarded a moment ago would be deleted bare.
		return true, kube.Delete(ctx, t.client, t.canary)
	})
}

// annotate asks for the guard. It steers the hand-back too, if that has begun, or begins with this very write.
func (t *trail) annotate(ctx context.Context, previewed *flaggerv1.Canary, request policy.Request) error {
	err := t.refresh(ctx)
	switch {
	case err != nil:
	case t.canary != nil && (previewed == nil || previewed.UID != t.canary.UID):
		err = errors.New("the Canary was replaced after the preview")
	case t.canary != nil && !kube.Deleting(t.canary) && !request.KeepCanary:
		_, err = kube.Patch(ctx, t.client, t.canary, func() { request.Enable(t.canary) })
	case t.canary != nil:
		_, err = kube.Patch(ctx, t.client, t.canary, func() { request.Apply(t.canary) })
	case t.plan != nil:
		_, err = kube.Patch(ctx, t.client, t.plan, func() { request.Steer(t.plan) })
	}
	return err
}

func (t *trail) awaitGuard(ctx context.Context, request policy.Request) error {
	// A plan that an absent controller left behind is brought up to date by the first pass after the deletion.
	if err := t.until(ctx, func() bool {
		return t.canary == nil || t.plan != nil && t.plan.Spec.CanaryUID == t.canary.UID && t.plan.Status.Phase != "" &&
			slices.Contains(t.canary.Finalizers, v1alpha1.Finalizer)
	}); err != nil || t.canary == nil {
		return err
	}
	if gap := decide.GuardGap(t.plan); gap != nil && !request.Preserve {
		return errors.New(gap.Message)
	}
	return nil
}

// withdraw gives each annotation that ask has set its former value, unless the deletion has happened after all.
func (t *trail) withdraw(ctx context.Context, previewed *flaggerv1.Canary, ask func(*flaggerv1.Canary)) error {
	return poll(ctx, func() (bool, error) {
		if err := t.refresh(ctx); err != nil || t.canary == nil || t.canary.UID != previewed.UID || kube.Deleting(t.canary) {
			return true, err
		}
		_, err := kube.Patch(ctx, t.client, t.canary, func() { policy.Withdraw(t.canary, previewed, ask) })
		return true, err
	})
}

// withdrawTimes follows the hand-back of a Canary that is kept. The times were meant for this run, and not for a later deletion.
func (t *trail) withdrawTimes(ctx context.Context, previewed *flaggerv1.Canary, request policy.Request) error {
	if previewed == nil || t.canary == nil || t.active() || request.Drain == "" && request.AutoscalerSettle == "" {
		return nil
	}
	return t.withdraw(ctx, previewed, request.SetTimes)
}
