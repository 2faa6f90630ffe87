package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/snapshot"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/workload"
)

// examine adds the traffic and the remedies, which take more requests.
func (s *Session) examine(ctx context.Context, found subject) (status Status, err error) {
	status = found.status()
	if found.active() {
		plan := found.plan
		if plan == nil {
			plan = snapshot.NewPlan(found.canary)
		}
		if status.Traffic, err = snapshot.TrafficOf(ctx, s.client, plan); err != nil {
			return status, err
		}
	}
	if status.Phase == v1alpha1.PhaseReverting && status.Reason == v1alpha1.ReasonTargetNotReady {
		if cause := s.whyNotReady(ctx, found); !strings.Contains(status.Message, cause) {
			status.Message += ": " + cause
		}
	}
	if status.Phase == v1alpha1.PhaseReverting {
		if why := s.whyUnattended(ctx, found); why != "" {
			status.Unattended, status.Message = true, why+". The last report was: "+status.Message
		}
	}
	status.Remedies, err = s.remedies(ctx, found, status)
	return status, err
}

// whyNotReady looks at the pods sooner than the controller does. A user who may not read them gets its word alone.
func (s *Session) whyNotReady(ctx context.Context, found subject) (cause string) {
	if app, _ := s.observe(ctx, found); app != nil && app.Target != nil {
		cause, _ = workload.Failing(ctx, s.client, app.Target)
	}
	return cause
}

// observe looks at a subject's application.
func (s *Session) observe(ctx context.Context, found subject) (*snapshot.Snapshot, error) {
	return s.engine.Reader().Observe(ctx, found.canary, found.plan)
}

// StatusOptions are the flags of revert status.
type StatusOptions struct {
	Selection
	Wait, Watch bool
	Timeout     time.Duration
}

// Status shows where each Canary stands, and changes nothing.
func (s *Session) Status(ctx context.Context, options StatusOptions) error {
	subjects, err := s.selectSubjects(ctx, options.Selection, true)
	if options.mayHideTraces(subjects, err) {
		defer s.pointToRepair(ctx, options.Selection)
	}
	if err != nil {
		return err
	}
	if options.Wait {
		waiting, cancel := withTimeout(ctx, options.Timeout)
		defer cancel()
		watcher := &follower{Session: s, progress: s.newProgress()}
		if subjects, err = watcher.followAll(waiting, subjects); err != nil {
			return err
		}
	}
	statuses, err := inParallel(ctx, parallelReads, subjects, s.examine)
	switch {
	case err != nil:
		return err
	case s.Output != "":
		err = printItems(s, statuses)
	case len(statuses) == 0:
		s.noteNothingFound(options.Selection)
	default:
		printStatuses(s.out, statuses, options.AllNamespaces)
		if unguarded := slices.DeleteFunc(slices.Clone(statuses), func(status Status) bool { return status.Phase != PhaseUnguarded }); len(unguarded) > 0 {
			warnOfUnguarded(newTerminal(s.ErrOut), len(unguarded))
		}
	}
	switch {
	case err != nil:
		return err
	case options.Watch:
		return s.watch(ctx, options, subjects, statuses)
	}
	return verdictOn(statuses, options.Wait)
}

// verdictOn returns the error for hand-backs that are blocked, or that are still running although they were waited for.
func verdictOn(statuses []Status, waited bool) error {
	blocked := slices.DeleteFunc(slices.Clone(statuses), func(status Status) bool { return status.Phase != v1alpha1.PhaseBlocked })
	running := slices.DeleteFunc(slices.Clone(statuses), func(status Status) bool { return !status.running() })
	switch {
	case len(blocked) > 0:
		return fmt.Errorf("%s %w", count(len(blocked), "hand-back is", "hand-backs are"), ErrBlocked)
	case len(running) > 0 && waited:
		return fmt.Errorf("%s %w", count(len(running), "hand-back is", "hand-backs are"), ErrTimedOut)
	}
	return nil
}

func printStatuses(out terminal, statuses []Status, withNamespace bool) {
	var rows [][]span
	for _, status := range statuses {
		step := span{text: status.Step}
		if status.Step == "" {
			step.text = "-"
		}
		rows = append(rows, []span{
			{text: status.Namespace}, {text: status.Name}, {string(status.Phase), phaseColours[status.Phase]},
			step, {text: status.age(time.Now())}, status.traffic(), {text: status.Message},
		})
	}
	out.table(namespaced(withNamespace, []string{"NAMESPACE", "NAME", "PHASE", "STEP", "FOR", "TRAFFIC", "CAUSE"}, rows))
	printRemedies(out, statuses)
}

func warnOfUnguarded(out terminal, canaries int) {
	out.line(text("%s not guarded. Deleting an unguarded Canary takes its application down, unless revert run does it.", count(canaries, "Canary is", "Canaries are")).in(yellow))
}

func printRemedies(out terminal, statuses []Status) {
	for _, status := range statuses {
		if len(status.Remedies) > 0 {
			out.line()
			out.line(text("To resolve %s:", status.key()).in(bold))
		}
		for _, remedy := range status.Remedies {
			for _, row := range wrap([]span{{remedy.Effect, faint}}, max(out.width-len("  # "), 0), 0) {
				out.verbatim(append([]span{{"  # ", faint}}, row...)...)
			}
			out.command(remedy.Command)
		}
	}
}

func sortedStatuses(byKey map[client.ObjectKey]Status) []Status {
	return slices.SortedFunc(maps.Values(byKey), func(a, b Status) int { return strings.Compare(a.key().String(), b.key().String()) })
}
