package cli

import (
	"cmp"
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/snapshot"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/workload"
)

const (
	pollInterval = 500 * time.Millisecond
	// blockPatience outlasts a block that an annotation has just answered.
	blockPatience = 5 * time.Second
	// outagePatience is how long the API server may keep failing.
	outagePatience = time.Minute
	parallelWaits  = 64
)

// follower sees hand-backs to their end.
type follower struct {
	*Session
	progress *progress
	// works has it do the controller's job where none answers. Patient has it wait for a block to be resolved.
	works, patient bool
	// unattended holds the shares of the fleet for which no controller has answered. With alone set, none can.
	unattended sync.Map
	alone      bool

	toldOfSearch, toldOfWork, toldOfTidying sync.Once
}

// trail is one hand-back that is being followed.
type trail struct {
	*follower
	subject
	// local is set once the passes are made here, and pinged is when a controller was last asked for.
	local  bool
	pinged time.Time
	// shownAs, if set, takes the place of the plan's name in the progress.
	shownAs string
}

// followAll returns the subjects as they are when each has ended, or at the timeout.
func (f *follower) followAll(ctx context.Context, subjects []subject) ([]subject, error) {
	return inParallel(ctx, parallelWaits, subjects, func(ctx context.Context, found subject) (subject, error) {
		if !found.active() {
			return found, nil
		}
		t := &trail{follower: f, subject: found}
		err := t.follow(ctx)
		if f.progress.end(t.status()); timedOut(ctx) {
			err = nil
		}
		return t.subject, err
	})
}

// follow returns once the hand-back has ended, or is blocked.
func (t *trail) follow(ctx context.Context) error {
	before := t.subject
	if err := t.untilEnded(ctx, subject.active); err != nil || t.plan != nil {
		return err
	}
	return t.collectReceipt(ctx, before)
}

// untilEnded shows the progress for as long as the subject is under way, and not blocked.
func (t *trail) untilEnded(ctx context.Context, underWay func(subject) bool) error {
	unblocked := time.Now()
	return t.until(ctx, func() bool {
		status := t.status()
		if status.Name = cmp.Or(t.shownAs, status.Name); status.Phase != v1alpha1.PhaseBlocked {
			unblocked = time.Now()
		}
		// A call-off begins at the plan's last word, which is Done. Pending would speak of a controller that is not needed.
		if underWay(t.subject) && status.Phase != v1alpha1.PhaseDone && (status.Phase != PhasePending || !t.works) {
			t.progress.update(status)
		}
		return !underWay(t.subject) || !t.patient && time.Since(unblocked) > blockPatience && time.Since(t.pinged) > blockPatience
	})
}

// until polls the subject until it is as wanted, and makes the passes itself if nobody else does.
func (t *trail) until(ctx context.Context, wanted func() bool) error {
	return poll(ctx, func() (bool, error) {
		if err := t.refresh(ctx); err != nil {
			return false, err
		}
		if wanted() {
			return true, nil
		}
		if t.works && !t.local && time.Since(t.pinged) > pingInterval {
			if err := t.findWorker(ctx); err != nil {
				return false, err
			}
		}
		if !t.local {
			return false, nil
		}
		_, err := t.engine.PassByHand(ctx, t.key)
		return false, err
	})
}

func (t *trail) refresh(ctx context.Context) error {
	found, err := t.read(ctx, t.key)
	if err == nil {
		t.subject = found
	}
	return err
}

// poll rides out conflicts, and an outage of the API server that is short.
func poll(ctx context.Context, attempt func() (done bool, err error)) error {
	// The outage counts from the end of the first failure, so that one slow attempt does not use up the patience.
	var failing time.Time
	for {
		switch done, err := attempt(); {
		case err == nil && done:
			return nil
		case err == nil:
			failing = time.Time{}
		case ctx.Err() != nil:
		case !kube.Stale(err) && !kube.Transient(err), !failing.IsZero() && time.Since(failing) > outagePatience:
			return err
		case failing.IsZero():
			failing = time.Now()
		}
		if !pause(ctx, pollInterval) {
			return context.Cause(ctx)
		}
	}
}

// collectReceipt learns from the target how a hand-back ended, since the plan is gone.
func (t *trail) collectReceipt(ctx context.Context, before subject) error {
	plan := before.plan
	if plan == nil && before.canary != nil {
		plan = snapshot.NewPlan(before.canary)
	}
	if plan == nil {
		return nil
	}
	ref := plan.Spec.Target
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	if known := workload.New(ref.Kind); known != nil {
		kind = kube.KindOf(known.Object())
	}
	target, err := kube.Find(ctx, t.client, t.key.Namespace, ref.Name, kube.Metadata(kind))
	if target == nil {
		t.receipt = &v1alpha1.Receipt{At: metav1.Now(), Outcome: v1alpha1.OutcomeTargetGone, Canary: t.key.Name}
	} else if receipt := snapshot.ReceiptOn(target); receipt != nil && receipt.Canary == t.key.Name {
		t.receipt = receipt
	}
	return err
}
