package revert

import (
	"context"
	"slices"
	"strings"
	"time"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/canary-revert/revert/internal/footprint"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

const (
	// longestFinalization covers the 21 s for which Flagger's finalizer awaits the target, and its writes after that.
	longestFinalization = 26 * time.Second

	// A Canary's runs never overlap, so one that was skipped proves that the one before has ended.
	runSkipped        = "skipping canary run"
	finalizationEnded = "Terminated canary"
)

// idlePhases are those in which a run calls no webhook before moving traffic or stopping the target.
var idlePhases = []flaggerv1.CanaryPhase{flaggerv1.CanaryPhaseInitialized, flaggerv1.CanaryPhaseSucceeded, flaggerv1.CanaryPhaseFailed}

// fence stops Flagger, which goes on reconciling a deleted Canary and would point the Service back at the primary.
func fence(ctx context.Context, p *Pass) (Result, error) {
	// A Canary that was never guarded goes with Flagger's finalizer, and would take its primary along.
	if p.Canary != nil && !controllerutil.ContainsFinalizer(p.Canary, v1alpha1.Finalizer) {
		if err := p.app.Anchor(ctx); err != nil {
			return Result{}, err
		}
	}
	if err := p.suspend(ctx); err != nil || p.Canary == nil {
		return Done(), err
	}
	// Flagger's last run may have made objects that the guard never saw.
	return Done(), p.app.Anchor(ctx)
}

func (p *Pass) suspend(ctx context.Context) error {
	canary, status := p.Canary, &p.Plan.Status
	// Flagger would put its finalizer back on a Canary that lives.
	finalizing := canary != nil && !p.keepsCanary() && controllerutil.ContainsFinalizer(canary, footprint.FlaggerFinalizer)
	running := canary != nil && !canary.Spec.Suspend
	if status.Fence != nil && !running && !finalizing {
		return nil
	}

	previous := status.Fence
	record := v1alpha1.Fence{At: metav1.NewTime(p.now()), Resume: p.keepsCanary() && (running || previous == nil && status.Receipt != nil)}
	if previous != nil {
		record.FinalizationEndsBy, record.Resume = previous.FinalizationEndsBy, record.Resume || previous.Resume
	}
	if !slices.Contains(idlePhases, p.lastPhase()) {
		record.RunEndsBy = new(metav1.NewTime(p.now().Add(time.Duration(p.Plan.Spec.LongestRunSeconds) * time.Second)))
	}
	if finalizing && canary.Spec.RevertOnDeletion {
		record.FinalizationEndsBy = new(metav1.NewTime(p.now().Add(longestFinalization)))
	}
	status.Fence = &record
	if status.Phase != v1alpha1.PhaseBlocked {
		p.ledger.Report(p.now(), v1alpha1.PhaseReverting, StepFence, v1alpha1.ReasonSuspended, "stopping Flagger")
	}
	// If a first record is lost, the next pass makes a later one, unless the patch has erased what it was made from.
	if previous != nil || finalizing || record.Resume {
		if err := p.ledger.Save(ctx); err != nil {
			return err
		}
	}
	if canary == nil {
		return nil
	}

	changed, err := kube.Patch(ctx, p.Client, canary, func() {
		canary.Spec.Suspend = true
		if finalizing {
			controllerutil.RemoveFinalizer(canary, footprint.FlaggerFinalizer)
		}
	})
	if changed {
		p.ledger.Tell(ctx, v1alpha1.ReasonSuspended, "Suspended the Canary, so that Flagger leaves the application alone")
	}
	return err
}

// awaitFlagger waits out a run or a finalization that began before the fence.
func (p *Pass) awaitFlagger(ctx context.Context) (Result, error) {
	record := p.Plan.Status.Fence
	// There is no record only when the fence failed, and on-timeout went past it.
	if record == nil || p.options.DryRun || p.flaggerEndsBy().IsZero() {
		return Done(), nil
	}

	events, err := kube.EventsSince(ctx, p.app.Live, p.Plan.Namespace, p.Plan.Spec.CanaryUID, record.At.Time)
	if err != nil {
		return Result{}, err
	}
	// Events expire, so a proof is noted and not looked for again.
	for _, event := range events {
		switch {
		case strings.Contains(event.Message, runSkipped):
			record.RunEndsBy = nil
		case strings.Contains(event.Message, finalizationEnded):
			record.FinalizationEndsBy = nil
		}
	}
	end := p.flaggerEndsBy()
	if end.IsZero() {
		return Done(), nil
	}

	// Events are not watched, so look again soon, and less often as the wait goes on.
	delay := min(backoff(p.now().Sub(record.At.Time)/4+time.Second), end.Sub(p.now()))
	return Pausing(v1alpha1.ReasonFlaggerRunning,
		"Flagger may still be at work on this Canary, until "+end.UTC().Format(time.RFC3339)+" at the latest", p.now().Add(delay)), nil
}

// flaggerEndsBy is the last of the fence's deadlines, or zero if none is still ahead.
func (p *Pass) flaggerEndsBy() (end time.Time) {
	record := p.Plan.Status.Fence
	for _, deadline := range []*metav1.Time{record.RunEndsBy, record.FinalizationEndsBy} {
		if deadline != nil && deadline.After(p.now()) && deadline.After(end) {
			end = deadline.Time
		}
	}
	return end
}
