package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/canary-revert/revert/internal/nextapply"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/internal/preview"
)

// PlanOptions are the flags of revert plan.
type PlanOptions struct {
	Selection
	Request                       policy.Request
	Diff, Export, OnlyNew, Strict bool
	// Filenames hold the manifests that will be applied afterwards.
	Filenames []string
}

// Plan shows what a hand-back would do, and changes nothing.
func (s *Session) Plan(ctx context.Context, options PlanOptions) (err error) {
	if len(options.Filenames) > 0 {
		if s.toApply, err = nextapply.Read(options.Filenames); err != nil {
			return err
		}
	}
	subjects, err := s.selectSubjects(ctx, options.Selection, options.Export && len(options.Names) > 0)
	if err == nil && options.Export {
		subjects, err = s.withHandedBack(ctx, options.Selection, subjects)
	}
	if err != nil {
		return err
	}
	forecasts, err := s.foresee(ctx, subjects, options.Request, 0)
	if err != nil {
		return err
	}

	switch {
	case options.Export:
		err = s.export(ctx, subjects, forecasts, options.OnlyNew)
	case s.Output != "":
		for _, forecast := range forecasts {
			if !options.Diff {
				forecast.Changes = nil
			}
		}
		err = printItems(s, forecasts)
	case len(forecasts) == 0:
		s.noteNothingFound(options.Selection)
	default:
		printForecasts(s.out, forecasts, options.AllNamespaces)
		if options.Diff {
			s.printDiffs(forecasts)
		}
	}

	verdicts := tally(forecasts)
	switch {
	case err != nil:
		return err
	case verdicts[preview.Blocked] > 0:
		return fmt.Errorf("%s would be %w", count(verdicts[preview.Blocked], "hand-back", "hand-backs"), ErrBlocked)
	case options.Strict && verdicts[preview.Warn] > 0:
		return fmt.Errorf("%w by --strict: %s", ErrBlocked, count(verdicts[preview.Warn], "Canary has a warning", "Canaries have warnings"))
	}
	return nil
}

// foresee leaves out subjects that have no Canary. AtOnce is how many hand-backs would run at a time, or zero for all.
func (s *Session) foresee(ctx context.Context, subjects []subject, request policy.Request, atOnce int) ([]*preview.Forecast, error) {
	previewer := s.previewer()
	forecasts, err := inParallel(ctx, parallelReads, subjects, func(ctx context.Context, found subject) (*preview.Forecast, error) {
		if found.canary == nil {
			return nil, nil
		}
		forecast, err := previewer.Foresee(ctx, found.canary, request)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", found.key, err)
		}
		return forecast, nil
	})
	forecasts = slices.DeleteFunc(forecasts, func(forecast *preview.Forecast) bool { return forecast == nil })
	preview.FitWave(forecasts, atOnce)
	return forecasts, err
}

func (s *Session) previewer() *preview.Previewer {
	previewer := preview.New(s.client, s.Lifecycle)
	previewer.CRDOutdated, previewer.ToApply = s.crdOutdated, s.toApply
	return previewer
}

func tally(forecasts []*preview.Forecast) map[preview.Verdict]int {
	verdicts := map[preview.Verdict]int{}
	for _, forecast := range forecasts {
		verdicts[forecast.Verdict]++
	}
	return verdicts
}

var verdictColours = map[preview.Verdict]colour{preview.Ready: green, preview.Warn: yellow, preview.Blocked: red}

func printForecasts(out terminal, forecasts []*preview.Forecast, withNamespace bool) {
	var rows [][]span
	unchecked, unguarded := sets.New[string](), 0
	for _, forecast := range forecasts {
		pods := "-"
		if forecast.Pods != nil {
			pods = fmt.Sprintf("%d -> %d", forecast.Pods.From, forecast.Pods.To)
		}
		rows = append(rows, []span{
			{text: forecast.Namespace}, {text: forecast.Name}, {text: cmp.Or(forecast.Provider, "none")}, {text: pods},
			{string(forecast.Verdict), verdictColours[forecast.Verdict]}, {},
		})
		for i, finding := range forecast.Findings {
			if i > 0 {
				rows = append(rows, make([]span, len(rows[0])))
			}
			rows[len(rows)-1][len(rows[0])-1] = span{text: finding.Message}
		}
		if unchecked.Insert(forecast.Unchecked...); !forecast.Guarded {
			unguarded++
		}
	}
	out.table(namespaced(withNamespace, []string{"NAMESPACE", "NAME", "PROVIDER", "PODS", "VERDICT", "WHY"}, rows))
	printStrategies(out, forecasts, withNamespace)
	printNextApplies(out, forecasts, withNamespace)

	if verdicts := tally(forecasts); len(forecasts) > 1 {
		out.line()
		out.line(text("%d ready, %d with warnings, %d blocked.", verdicts[preview.Ready], verdicts[preview.Warn], verdicts[preview.Blocked]))
	}
	if unguarded > 0 {
		out.line(text("%s not guarded: revert run hands back, but a plain deletion does not.", count(unguarded, "Canary is", "Canaries are")).in(faint))
	}
	if unchecked.Len() > 0 {
		out.line(text("Not checked, for lack of permission:").in(yellow))
		for _, check := range sets.List(unchecked) {
			out.line(text("  %s", check))
		}
	}
}

// printStrategies has a table of its own, since programs read the columns of the first.
func printStrategies(out terminal, forecasts []*preview.Forecast, withNamespace bool) {
	var rows [][]span
	for _, forecast := range forecasts {
		if s := forecast.Strategy; s != nil {
			extra := fmt.Sprintf("%s, %s CPU, %s memory", count(int(s.ExtraPods), "pod", "pods"), &s.ExtraCPU, &s.ExtraMemory)
			rows = append(rows, []span{{text: forecast.Namespace}, {text: forecast.Name}, {text: string(s.Name)}, {text: extra}, {text: s.Why}})
		}
	}
	if len(rows) > 0 {
		out.line()
		out.table(namespaced(withNamespace, []string{"NAMESPACE", "NAME", "STRATEGY", "EXTRA AT MOST", "WHY"}, rows))
	}
}

func printNextApplies(out terminal, forecasts []*preview.Forecast, withNamespace bool) {
	var rows [][]span
	for _, forecast := range forecasts {
		for _, effect := range forecast.NextApply {
			rows = append(rows, []span{{text: forecast.Namespace}, {text: forecast.Name}, {text: effect.Message}})
		}
	}
	if len(rows) > 0 {
		out.line()
		out.table(namespaced(withNamespace, []string{"NAMESPACE", "NAME", "AT THE NEXT APPLY"}, rows))
	}
}

// namespaced drops a table's first column unless it is wanted.
func namespaced(wanted bool, header []string, rows [][]span) ([]string, [][]span) {
	if wanted {
		return header, rows
	}
	for i := range rows {
		rows[i] = rows[i][1:]
	}
	return header[1:], rows
}

func (s *Session) printDiffs(forecasts []*preview.Forecast) {
	for _, forecast := range forecasts {
		s.out.line()
		for _, change := range forecast.Changes {
			s.out.line(text("%s/%s: %s %s", forecast.Namespace, forecast.Name, change.Action, change.Object).in(bold))
			for line := range strings.Lines(change.Diff) {
				s.out.line(span{strings.TrimSuffix(line, "\n"), map[byte]colour{'+': green, '-': red, '@': cyan}[line[0]]})
			}
		}
		if forecast.Manifests == nil && forecast.Verdict == preview.Blocked {
			s.out.line(text("%s/%s: the rest follows once it is unblocked", forecast.Namespace, forecast.Name).in(red))
		}
	}
}
