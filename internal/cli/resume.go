package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/canary-revert/revert/internal/gitops"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// PhaseResumed means that revert resume has given the application back to Flagger.
const PhaseResumed v1alpha1.Phase = "Resumed"

// ResumeOptions are the flags of revert resume.
type ResumeOptions struct {
	Selection
	// Request has only Accept and Drain.
	Request policy.Request
	Timeout time.Duration
}

// Resume calls off the hand-backs of kept Canaries, and follows each until Flagger has its application again.
func (s *Session) Resume(ctx context.Context, options ResumeOptions) error {
	subjects, err := s.selectSubjects(ctx, options.Selection, true)
	if err != nil {
		return err
	}
	if len(options.Names) == 0 {
		subjects = slices.DeleteFunc(subjects, func(found subject) bool { return !found.kept() })
	}
	for _, found := range subjects {
		if err := found.resumable(); err != nil {
			return fmt.Errorf("%s: %w", found.key, err)
		}
	}
	if len(subjects) == 0 {
		s.note("No Canary is kept.")
	}

	running, cancel := withTimeout(ctx, options.Timeout)
	defer cancel()
	f := &follower{Session: s, progress: s.newProgress(), works: true}
	statuses, err := inParallel(ctx, parallelWaits, subjects, func(ctx context.Context, found subject) (Status, error) {
		t := &trail{follower: f, subject: found}
		if err := t.resume(running, options.Request); err != nil && !timedOut(running) {
			return Status{}, fmt.Errorf("%s: %w", found.key, err)
		}
		status, err := s.examine(ctx, t.subject)
		if !t.kept() {
			status = Status{Namespace: status.Namespace, Name: status.Name, Phase: PhaseResumed, Message: "Flagger has the application"}
		} else if status.Phase != v1alpha1.PhaseBlocked {
			status.Phase = v1alpha1.PhaseReverting
		}
		f.progress.end(status)
		return status, err
	})
	if err != nil {
		return err
	}
	if s.Output == "" {
		printRemedies(s.out, statuses)
	} else if err := printItems(s, statuses); err != nil {
		return err
	}
	return verdictOn(statuses, true)
}

// kept reports whether a live Canary asks for a hand-back, or has one that is still being called off.
func (s subject) kept() bool {
	return s.canary != nil && !kube.Deleting(s.canary) && (policy.Of(s.canary).HandBack || s.plan != nil && s.plan.Status.Fence != nil)
}

func (s subject) resumable() error {
	if s.canary == nil || kube.Deleting(s.canary) {
		return errors.New("the Canary is deleted, which cannot be called off. Apply it again once it is gone")
	}
	for _, entry := range s.canary.ManagedFields {
		if gitops.Reconciles(entry) && slices.Contains(gitops.AnnotationsOf(entry), v1alpha1.HandBackAnnotation) {
			return fmt.Errorf("%s comes from Git, and %s would put it back. Remove it there", v1alpha1.HandBackAnnotation, entry.Manager)
		}
	}
	return nil
}

// resume returns once Flagger has the application, or the call-off is blocked.
func (t *trail) resume(ctx context.Context, request policy.Request) error {
	if !t.kept() {
		return nil
	}
	before := t.subject
	// A hand-back that no controller attended has left no plan. A new one learns from the target's receipt that the Canary is kept.
	if err := t.editCanary(ctx, func() { request.Steer(t.canary) }); err != nil {
		return err
	}
	if !before.guarded() {
		if err := t.editCanary(ctx, func() { request.Enable(t.canary) }); err != nil {
			return err
		}
		if err := t.until(ctx, func() bool { return !t.kept() || t.plan != nil && t.plan.Status.Fence != nil }); err != nil {
			return err
		}
	}
	if err := t.editCanary(ctx, func() { kube.Unannotate(t.canary, v1alpha1.HandBackAnnotation) }); err != nil {
		return err
	}

	if err := t.untilEnded(ctx, subject.kept); err != nil || t.kept() {
		return err
	}
	// What was accepted for this call-off must not be accepted for the next.
	if err := t.withdraw(ctx, before.canary, request.Apply); err != nil || !t.local {
		return err
	}
	return poll(ctx, func() (bool, error) { return t.unguard(ctx) })
}

// editCanary patches the subject's Canary, if it still has one.
func (t *trail) editCanary(ctx context.Context, edit func()) error {
	return poll(ctx, func() (bool, error) {
		if err := t.refresh(ctx); err != nil || t.canary == nil {
			return true, err
		}
		_, err := kube.Patch(ctx, t.client, t.canary, edit)
		return true, err
	})
}
