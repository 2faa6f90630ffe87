package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// begin annotates the Canary, waits until it is guarded, and deletes it unless it is to be kept.
func (t *trail) begin(ctx context.Context, request policy.Request) error {
	previewed := t.canary
	if err := poll(ctx, func() (bool, error) {
		err := t.refresh(ctx)
		switch {
		case err != nil:
		case t.canary != nil && (previewed == nil || previewed.UID != t.canary.UID):
			err = errors.New("the Canary was replaced after the preview")
		case t.canary != nil:
			_, err = kube.Patch(ctx, t.client, t.canary, func() { request.Apply(t.canary) })
		case t.plan != nil:
			_, err = kube.Patch(ctx, t.client, t.plan, func() { request.Steer(t.plan) })
		}
		return true, err
	}); err != nil || t.canary == nil {
		return err
	}
	if kube.Deleting(t.canary) {
		if t.guarded() {
			return nil
		}
		// No controller takes on a deletion that it did not guard.
		return poll(ctx, func() (bool, error) {
			_, err := t.engine.Pass(ctx, t.key)
			return true, err
		})
	}

	// A plan that an absent controller left behind is brought up to date by the first pass after the deletion.
	if err := t.until(ctx, func() bool {
		return t.canary == nil || t.plan != nil && t.plan.Spec.CanaryUID == t.canary.UID && t.plan.Status.Phase != "" &&
			slices.Contains(t.canary.Finalizers, v1alpha1.Finalizer)
	}); err != nil || t.canary == nil {
		return err
	}
	if status := t.plan.Status; status.Phase == v1alpha1.PhaseGuarded && status.Reason == v1alpha1.ReasonStepFailed {
		return errors.New(status.Message)
	}
	if request.KeepCanary {
		return nil
	}
	return poll(ctx, func() (bool, error) {
		// Without the version check, a Canary that was unguarded a moment ago would be deleted bare.
		if err := t.refresh(ctx); err != nil || t.canary == nil || kube.Deleting(t.canary) {
			return true, err
		}
		if t.canary.UID != previewed.UID || !slices.Contains(t.canary.Finalizers, v1alpha1.Finalizer) {
			return true, errors.New("the Canary was replaced or unguarded after the preview")
		}
		return true, kube.Delete(ctx, t.client, t.canary)
	})
}
