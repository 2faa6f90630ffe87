package footprint

import (
	"context"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/scaler"
)

// FlaggerFinalizer is the finalizer behind spec.revertOnDeletion.
const FlaggerFinalizer = "finalizer.flagger.app"

// LiftHold gives the target's autoscaler back to the user, unpaused.
func (f *Footprint) LiftHold(ctx context.Context) error {
	s, err := f.Scaler(ctx)
	if s == nil {
		return err
	}
	// A cache that has not seen the hold yet would show nothing to lift.
	if f.Plan.Status.Hold != nil {
		if err := f.Live.Get(ctx, client.ObjectKeyFromObject(s.Object()), s.Object()); err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	_, err = kube.Patch(ctx, f.Client, s.Object(), func() { scaler.Lift(s, f.Plan.Status.Hold) })
	return err
}

// LetGo allows a deleted Canary to disappear. Flagger's finalizer goes too: it would undo the hand-back, or never finish.
func LetGo(ctx context.Context, c client.Writer, canary *flaggerv1.Canary) error {
	if canary == nil {
		return nil
	}
	_, err := kube.Patch(ctx, c, canary, func() {
		controllerutil.RemoveFinalizer(canary, v1alpha1.Finalizer)
		controllerutil.RemoveFinalizer(canary, FlaggerFinalizer)
	})
	return client.IgnoreNotFound(err)
}

// RemovePlan deletes a plan. Whatever is still anchored to it alone is collected.
func RemovePlan(ctx context.Context, c client.Writer, plan *v1alpha1.RevertPlan) error {
	if _, err := kube.Patch(ctx, c, plan, func() { controllerutil.RemoveFinalizer(plan, v1alpha1.Finalizer) }); err != nil {
		return client.IgnoreNotFound(err)
	}
	return kube.Delete(ctx, c, plan)
}
