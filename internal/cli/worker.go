package cli

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// This file decides whether a command does the work itself.

const (
	// A controller that has not answered within pingPatience counts as absent. If it was only slow, both
	// do the work, which every write's version check makes safe. It is asked again after pingInterval.
	pingPatience = 10 * time.Second
	pingInterval = 30 * time.Second
	// briefPatience takes its place where the Leases show no controller. One that runs without a Lease still has its chance.
	briefPatience = pollInterval
)

// findWorker asks whether a controller looks after the subject. A Lease cannot prove that: it may be for another share.
func (t *trail) findWorker(ctx context.Context) error {
	share := t.key.Namespace
	if t.plan != nil {
		share += "/" + t.plan.Spec.GuardedBy
	}
	if _, known := t.unattended.Load(share); !known && !t.alone {
		patience := pingPatience
		if t.leases(ctx).showNoController(t.plan) {
			patience = briefPatience
		}
		answered, err := t.ping(ctx, patience)
		if t.pinged = time.Now(); err != nil || answered {
			return err
		}
		t.unattended.Store(share, true)
	}
	t.local = true
	t.toldOfWork.Do(func() {
		t.progress.say(text("No controller is running, so this command does the work. If it is interrupted, run it again.").in(faint))
	})
	return nil
}

// ping marks the plan and waits for the mark to go. Without a plan, it waits for one to be made.
func (t *trail) ping(ctx context.Context, patience time.Duration) (answered bool, err error) {
	pinged := t.plan != nil
	if pinged {
		mark := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, v1alpha1.PingAnnotation, time.Now().UTC().Format(time.RFC3339))
		// A user who may not write plans could not do the work either.
		switch err := t.client.Patch(ctx, t.plan.DeepCopy(), client.RawPatch(types.MergePatchType, mark)); {
		case apierrors.IsForbidden(err) || apierrors.IsNotFound(err):
			return true, nil
		case err != nil:
			return false, fmt.Errorf("ask for a controller: %w", err)
		}
	}
	sent := time.Now()
	err = poll(ctx, func() (bool, error) {
		if err := t.refresh(ctx); err != nil {
			return false, err
		}
		answered = t.plan == nil && (pinged || t.canary == nil) || t.plan != nil && t.plan.Annotations[v1alpha1.PingAnnotation] == ""
		if answered || time.Since(sent) >= patience {
			return true, nil
		}
		if time.Since(sent) >= pollInterval {
			t.toldOfSearch.Do(func() { t.progress.say(text("Giving a controller up to %s to answer.", patience).in(faint)) })
		}
		return false, nil
	})
	return answered, err
}
