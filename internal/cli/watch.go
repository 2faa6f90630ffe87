package cli

import (
	"context"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

const watchInterval = 2 * time.Second

// watch goes on from the statuses that were printed, and prints each change until it is interrupted, or until the timeout.
func (s *Session) watch(ctx context.Context, options StatusOptions, subjects []subject, printed []Status) error {
	ctx, cancel := withTimeout(ctx, options.Timeout)
	defer cancel()
	last := map[client.ObjectKey]Status{}
	for _, status := range printed {
		last[status.key()] = status
	}
	err := poll(ctx, func() (bool, error) {
		if !pause(ctx, watchInterval-pollInterval) {
			return true, nil
		}
		current, err := s.selectAgain(ctx, options.Selection, subjects)
		if err != nil {
			return false, err
		}
		statuses, err := inParallel(ctx, parallelReads, current, s.examine)
		if err != nil {
			return false, err
		}
		subjects = current
		for _, status := range statuses {
			before := last[status.key()]
			if last[status.key()] = status; status.sameAs(before) {
				continue
			}
			if s.Output == "" {
				s.out.line(status.summary("")...)
				printRemedies(s.out, []Status{status})
			} else if err := s.printDocument(status); err != nil {
				return false, err
			}
		}
		return false, nil
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// printDocument adds one status to a stream of documents.
func (s *Session) printDocument(status Status) error {
	if s.Output == YAML {
		s.out.line(text("---"))
	}
	return printItems(s, []Status{status})
}

// selectAgain returns the selection as it is now. A subject that has gone since stays, with its receipt if it has left one.
func (s *Session) selectAgain(ctx context.Context, selection Selection, before []subject) (subjects []subject, err error) {
	if len(selection.Names) == 0 {
		if subjects, err = s.selectSubjects(ctx, selection, true); err != nil {
			return nil, err
		}
	}
	for _, was := range before {
		if slices.ContainsFunc(subjects, func(found subject) bool { return found.key == was.key }) {
			continue
		}
		if len(selection.Names) == 0 && was.canary == nil && was.plan == nil {
			continue // Its end has been printed.
		}
		t := &trail{follower: &follower{Session: s}, subject: was}
		if err := t.refresh(ctx); err != nil {
			return nil, err
		}
		if t.canary == nil && t.plan == nil {
			if t.receipt = was.receipt; was.guarded() {
				err = t.collectReceipt(ctx, was)
			}
			t.deleted = t.receipt == nil
		}
		if subjects = append(subjects, t.subject); err != nil {
			return nil, err
		}
	}
	return subjects, nil
}

// pause reports whether the time has passed before ctx has ended.
func pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}
