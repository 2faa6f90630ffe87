package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/canary-revert/revert/internal/gitops"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/internal/preview"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

var errResumable = fmt.Errorf("%w: run the same command again to resume", ErrInterrupted)

// RunOptions are the flags of revert run.
type RunOptions struct {
	Selection
	Request                   policy.Request
	Yes, Strict, DryRun       bool
	Timeout                   time.Duration
	MaxConcurrent, MaxBlocked int
}

// Run previews, asks, and then hands the Canaries back, a few at a time.
func (s *Session) Run(ctx context.Context, options RunOptions) error {
	if err := s.canAsk(options.Yes || options.DryRun); err != nil {
		return err
	}
	subjects, err := s.selectSubjects(ctx, options.Selection, true)
	if options.mayHideTraces(subjects, err) && (err != nil || len(subjects) == 0) {
		defer s.pointToRepair(ctx, options.Selection)
	}
	if err != nil {
		return err
	}
	if len(subjects) == 0 && options.Strict {
		return errors.New("no Canary matches, which --strict does not allow")
	}
	if len(subjects) == 0 {
		s.noteNothingFound(options.Selection)
	}
	forecasts, err := s.foresee(ctx, subjects, options.Request, options.MaxConcurrent, preview.Detail{})
	if err != nil {
		return err
	}
	w := &wave{follower: &follower{Session: s, progress: s.newProgress(), works: true}, options: options, forecasts: forecasts}
	for _, found := range subjects {
		if found.canary != nil && !found.active() && !options.Request.KeepCanary && slices.ContainsFunc(found.canary.ManagedFields, gitops.Reconciles) {
			s.note("warning: %s comes from Git, so Flux or Argo CD will create it again. Remove it there, or give --keep-canary.", found.key)
		}
	}
	if options.DryRun {
		return w.pretend(ctx, subjects)
	}
	if err := w.confirm(ctx); err != nil {
		return err
	}

	running, cancel := withTimeout(ctx, options.Timeout)
	defer cancel()
	statuses := w.run(running, subjects)
	if ctx.Err() != nil {
		return errResumable
	}
	return w.report(statuses, timedOut(running))
}

// wave is one run over many Canaries.
type wave struct {
	*follower
	options   RunOptions
	forecasts []*preview.Forecast

	mu sync.Mutex
	// setbacks counts the hand-backs that were blocked or failed.
	setbacks int
}

// pretend shows the preview, and what would become of each Canary if every hand-back went as foreseen.
func (w *wave) pretend(ctx context.Context, subjects []subject) error {
	if len(w.forecasts) > 0 {
		printForecasts(w.progress.terminal, w.forecasts, w.options.AllNamespaces)
		w.progress.line()
	}
	var statuses []Status
	for _, found := range subjects {
		status, skipped := w.skip(ctx, found)
		if !skipped {
			if status.Message = "would be handed back (dry run)"; found.active() {
				status.Message = "would be followed to its end (dry run)"
			}
			w.count(status)
		}
		statuses = append(statuses, status)
	}
	if w.Output != "" {
		if err := printItems(w.Session, statuses); err != nil {
			return err
		}
	}
	return verdictOn(statuses, false)
}

func (w *wave) confirm(ctx context.Context) error {
	if len(w.forecasts) == 0 {
		return nil
	}
	printForecasts(w.progress.terminal, w.forecasts, w.options.AllNamespaces)
	w.progress.line()
	if slices.ContainsFunc(w.forecasts, w.refuses) {
		w.note("A Canary that would block, or has a warning under --strict, is not started, and counts toward --max-blocked (%d).", w.options.MaxBlocked)
	}
	question := "Hand back and delete %s?"
	if w.options.Request.KeepCanary {
		question = "Hand back and keep %s?"
	}
	if !w.options.Yes && !w.ask(ctx, fmt.Sprintf(question, count(len(w.forecasts), "Canary", "Canaries"))) {
		return errors.New("nothing was changed")
	}
	var err error
	w.alone, err = w.offerCRD(ctx, w.options.Yes)
	return err
}

func (w *wave) refuses(forecast *preview.Forecast) bool {
	return forecast.Verdict == preview.Blocked || forecast.Verdict == preview.Warn && w.options.Strict
}

// run takes those that are under way first, so that resuming never has more than --max-concurrent going.
func (w *wave) run(ctx context.Context, subjects []subject) []Status {
	statuses := make([]Status, len(subjects))
	places := make(chan struct{}, w.options.MaxConcurrent)
	var running sync.WaitGroup
	for _, resuming := range []bool{true, false} {
		for i, found := range subjects {
			if found.active() != resuming {
				continue
			}
			places <- struct{}{}
			if status, skipped := w.skip(ctx, found); skipped {
				statuses[i] = status
				<-places
				continue
			}
			running.Go(func() {
				statuses[i] = w.handBack(ctx, found)
				w.count(statuses[i])
				<-places
			})
		}
	}
	running.Wait()
	return statuses
}

func (w *wave) count(status Status) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if status.Phase == v1alpha1.PhaseBlocked || status.Phase == PhaseFailed {
		w.setbacks++
	}
	w.progress.end(status)
}

// skip returns the status of a Canary that must not be started.
func (w *wave) skip(ctx context.Context, found subject) (status Status, skipped bool) {
	status = found.status()
	if found.active() {
		return status, false
	}
	if found.canary == nil {
		w.count(status)
		return status, true
	}

	w.mu.Lock()
	stopped := w.options.MaxBlocked > 0 && w.setbacks >= w.options.MaxBlocked
	w.mu.Unlock()
	status = Status{Namespace: status.Namespace, Name: status.Name, Phase: PhaseSkipped}
	forecast := w.forecasts[slices.IndexFunc(w.forecasts, func(f *preview.Forecast) bool { return f.Namespace == status.Namespace && f.Name == status.Name })]
	switch {
	case ctx.Err() != nil:
		status.Message = "the time was up"
	case stopped:
		status.Message = "--max-blocked stopped the wave"
	case w.refuses(forecast):
		status.Phase, status.Reason, status.Message = v1alpha1.PhaseBlocked, forecast.Findings[0].Reason, "not started: "+forecast.Findings[0].Message
	default:
		return found.status(), false
	}
	w.count(status)
	return status, true
}

func (w *wave) handBack(ctx context.Context, previewed subject) Status {
	t := &trail{follower: w.follower, subject: previewed}
	err := t.begin(ctx, w.options.Request)
	if err == nil {
		err = t.follow(ctx)
	}
	if err == nil && w.options.Request.KeepCanary {
		err = t.withdrawTimes(ctx, previewed.canary, w.options.Request)
	}

	// With no controller, a finalizer on a Canary that is not being handed back would only hang its deletion.
	tidying, cancel := w.forTidying(ctx)
	defer cancel()
	status := t.status()
	lives := func() bool { return t.canary != nil && !kube.Deleting(t.canary) }
	if t.local && lives() && t.refresh(tidying) == nil && lives() && !t.active() && (err == nil || !previewed.guarded()) {
		err = errors.Join(err, poll(tidying, func() (bool, error) { return t.unguard(tidying) }))
	}

	if status.Phase == v1alpha1.PhaseBlocked && err == nil {
		status, err = w.examine(tidying, t.subject)
	}
	switch {
	case err != nil && ctx.Err() == nil:
		status.Phase, status.Message = PhaseFailed, err.Error()
	case err == nil && !status.running() && status.Receipt == nil && status.Phase != v1alpha1.PhaseBlocked:
		status.Phase, status.Message = PhaseSkipped, "it ended without a hand-back: another Canary has the target, or it was called off"
	}
	return status
}

func (w *wave) report(statuses []Status, timedOut bool) error {
	phases := map[v1alpha1.Phase]int{}
	for _, status := range statuses {
		phases[status.Phase]++
	}
	if w.Output != "" {
		if err := printItems(w.Session, statuses); err != nil {
			return err
		}
	} else if printRemedies(w.out, statuses); len(statuses) > 1 {
		w.out.line()
		w.out.line(text("%d done, %d blocked, %d failed, %d still running, %d skipped.", phases[v1alpha1.PhaseDone],
			phases[v1alpha1.PhaseBlocked], phases[PhaseFailed], phases[PhasePending]+phases[v1alpha1.PhaseReverting], phases[PhaseSkipped]))
	}
	w.printNew(w.progress.terminal, statuses)

	if i := slices.IndexFunc(statuses, func(status Status) bool { return status.Phase == PhaseFailed }); i >= 0 {
		return fmt.Errorf("%s: %s", statuses[i].key(), statuses[i].Message)
	}
	if err := verdictOn(statuses, true); err != nil || !timedOut || phases[v1alpha1.PhaseDone] == len(statuses) {
		return err
	}
	return fmt.Errorf("the wave was %w", ErrTimedOut)
}
