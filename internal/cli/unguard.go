package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/recorder"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// UnguardOptions are the flags of revert unguard.
type UnguardOptions struct {
	Selection
	DryRun  bool
	Timeout time.Duration
}

// Unguard lets the active hand-backs finish, and then removes every trace of revert but the opt-out.
// If one does not finish, no Canary is unguarded, so that an uninstall that fails changes nothing.
func (s *Session) Unguard(ctx context.Context, options UnguardOptions) error {
	subjects, err := s.selectSubjects(ctx, options.Selection, true)
	if err != nil {
		return err
	}
	// A named Canary opts out even if no controller has come to it yet.
	subjects = slices.DeleteFunc(subjects, func(found subject) bool {
		return !found.guarded() && (len(options.Names) == 0 || found.canary == nil || kube.Deleting(found.canary))
	})
	f := &follower{Session: s, progress: s.newProgress(), works: true, patient: true}
	if len(subjects) == 0 {
		s.note("Nothing is guarded.")
	}
	if options.DryRun {
		return f.finishUnguard(f.pretend(subjects), nil)
	}

	waiting, cancel := withTimeout(ctx, options.Timeout)
	defer cancel()
	results := map[client.ObjectKey]Status{}
	for len(subjects) > 0 {
		if subjects, err = f.followAll(waiting, subjects); err != nil {
			return err
		}
		if timedOut(waiting) && slices.ContainsFunc(subjects, subject.active) {
			statuses, err := inParallel(ctx, parallelReads, slices.DeleteFunc(subjects, func(found subject) bool { return !found.active() }), s.examine)
			if err != nil {
				return err
			}
			printRemedies(f.progress.terminal, statuses)
			return f.finishUnguard(statuses, verdictOn(statuses, true))
		}
		statuses, err := inParallel(waiting, parallelReads, subjects, f.optOut)
		if err != nil {
			return err
		}
		for _, status := range statuses {
			results[status.key()] = status
		}

		// A Canary may have been created or deleted meanwhile.
		if subjects, err = s.stillGuarded(waiting, options.Selection, subjects); err != nil {
			return err
		}
	}
	return f.finishUnguard(sortedStatuses(results), nil)
}

func (s *Session) stillGuarded(ctx context.Context, selection Selection, before []subject) (subjects []subject, err error) {
	if len(selection.Names) > 0 {
		subjects, err = inParallel(ctx, parallelReads, before, func(ctx context.Context, found subject) (subject, error) { return s.read(ctx, found.key) })
	} else {
		subjects, err = s.selectSubjects(ctx, selection, true)
	}
	return slices.DeleteFunc(subjects, func(found subject) bool { return !found.guarded() }), err
}

func (f *follower) pretend(subjects []subject) (statuses []Status) {
	for _, found := range subjects {
		status := found.status()
		if status.Message = "would be unguarded (dry run)"; found.active() {
			status.Message = "would be waited for (dry run)"
		}
		f.progress.end(status)
		statuses = append(statuses, status)
	}
	return statuses
}

func (f *follower) finishUnguard(statuses []Status, verdict error) error {
	if f.Output != "" {
		if err := printItems(f.Session, statuses); err != nil {
			return err
		}
	}
	return verdict
}

// optOut unguards a Canary, unless a hand-back has begun meanwhile: for that, the opt-out would mean preserve.
func (f *follower) optOut(ctx context.Context, found subject) (Status, error) {
	if found.canary == nil && found.plan == nil || found.canary != nil && kube.Deleting(found.canary) {
		return found.status(), nil
	}
	t := &trail{follower: f, subject: found}
	err := poll(ctx, func() (bool, error) {
		if err := t.refresh(ctx); err != nil || t.active() {
			return true, err
		}
		if t.canary != nil && !kube.Deleting(t.canary) {
			if _, err := kube.Patch(ctx, t.client, t.canary, func() { kube.Annotate(t.canary, v1alpha1.EnabledAnnotation, "false") }); err != nil {
				return false, err
			}
		}
		return t.unguard(ctx)
	})
	if err != nil {
		return Status{}, fmt.Errorf("%s: %w", found.key, err)
	}
	if t.active() {
		return t.status(), nil
	}
	status := Status{Namespace: found.key.Namespace, Name: found.key.Name, Phase: PhaseUnguarded}
	f.progress.end(status)
	return status, nil
}

// unguard takes a step toward removing the finalizer, the anchors and the plan of a subject that is not active.
// Calling off a hand-back first may take many.
func (t *trail) unguard(ctx context.Context) (done bool, err error) {
	switch err := t.refresh(ctx); {
	case err != nil || t.active() || !t.guarded():
		return true, err
	case t.canary == nil:
		return true, recorder.New(t.client, nil, nil, t.plan).Remove(ctx)
	}
	progress, err := t.engine.Unguard(ctx, t.canary, t.plan)
	if err == nil && !progress.Finished && progress.Plan != nil && progress.Plan.Status.Phase == v1alpha1.PhaseBlocked {
		err = fmt.Errorf("calling its hand-back off is %w: %s", ErrBlocked, progress.Plan.Status.Message)
	}
	return progress.Finished, err
}
