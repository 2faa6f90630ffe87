package cli

import (
	"context"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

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
	if options.mayHideTraces(subjects, err) {
		defer s.pointToRepair(ctx, options.Selection)
	}
	if err == nil && options.Export {
		subjects, err = s.withHandedBack(ctx, options.Selection, subjects)
	}
	if err != nil {
		return err
	}
	forecasts, err := s.foresee(ctx, subjects, options.Request, 0, preview.Detail{Changes: options.Diff, Time: s.Output != "" && !options.Export})
	if err != nil {
		return err
	}

	switch {
	case options.Export:
		err = s.export(ctx, subjects, forecasts, options.OnlyNew)
	case s.Output == JSON || s.Output == YAML:
		err = printItems(s, forecasts)
	case len(forecasts) == 0:
		s.noteNothingFound(options.Selection)
	case s.Output == Markdown:
		printMarkdown(terminal{out: s.Out}, forecasts, options.Diff)
	default:
		if s.Output == Wide {
			printWide(s.out, forecasts)
		} else {
			printForecasts(s.out, forecasts, options.AllNamespaces)
		}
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
func (s *Session) foresee(ctx context.Context, subjects []subject, request policy.Request, atOnce int, detail preview.Detail) ([]*preview.Forecast, error) {
	var keys []client.ObjectKey
	for _, found := range subjects {
		keys = append(keys, found.key)
	}
	previewer := s.previewer(keys...)
	previewer.Detail = detail
	advance, finish := newProgress(s.ErrOut).counter("Previewing", len(subjects))
	defer finish()
	forecasts, err := inParallel(ctx, parallelReads, subjects, func(ctx context.Context, found subject) (*preview.Forecast, error) {
		defer advance()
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

func (s *Session) previewer(expected ...client.ObjectKey) *preview.Previewer {
	previewer := preview.New(s.client, s.Lifecycle, expected...)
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
