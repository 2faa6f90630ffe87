package revert

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// Observer hears of each step and each hand-back once, when its end is stored. It must be safe for concurrent use.
type Observer interface {
	// StepFinished gives the time from when the step was reached, however many passes that took.
	StepFinished(step string, took time.Duration)
	// Finished gives the time from when the hand-back was asked for.
	Finished(outcome v1alpha1.Outcome, took time.Duration)
}

// stopwatch times the steps that one pass is the first to finish.
type stopwatch struct {
	options Options
	// ahead are the steps from the one at which the last pass stopped. The first of them began at since.
	ahead []Step
	since time.Time
	laps  map[string]time.Duration
}

func startStopwatch(options Options, stored v1alpha1.RevertPlanStatus, steps []Step) stopwatch {
	// A kept Canary's hand-back was counted when it was Done.
	if options.Observer == nil || stored.Receipt != nil && stored.Receipt.Kept {
		return stopwatch{}
	}
	watch := stopwatch{options: options, ahead: steps, since: options.Clock.Now(), laps: map[string]time.Duration{}}
	if i := slices.IndexFunc(steps, named(stored.Step)); i >= 0 && stored.StepSince != nil {
		watch.ahead, watch.since = steps[i:], stored.StepSince.Time
	}
	return watch
}

func named(name string) func(Step) bool { return func(step Step) bool { return step.Name == name } }

func (w *stopwatch) lap(step string) {
	if slices.ContainsFunc(w.ahead, named(step)) {
		now := w.options.Clock.Now()
		w.laps[step], w.since = max(now.Sub(w.since), 0), now
	}
}

func (w *stopwatch) report() {
	for step, took := range w.laps {
		w.options.Observer.StepFinished(step, took)
	}
}

func (w *stopwatch) finish(outcome v1alpha1.Outcome, began *metav1.Time) {
	if w.report(); w.laps != nil {
		w.options.Observer.Finished(outcome, max(w.options.Clock.Since(began.Time), 0))
	}
}
