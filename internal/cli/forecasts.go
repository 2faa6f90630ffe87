package cli

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/canary-revert/revert/internal/preview"
)

// This file prints forecasts as tables.

var verdictColours = map[preview.Verdict]colour{preview.Ready: green, preview.Warn: yellow, preview.Blocked: red}

func printForecasts(out terminal, forecasts []*preview.Forecast, withNamespace bool) {
	var rows [][]span
	for _, forecast := range forecasts {
		rows = append(rows, []span{
			{text: forecast.Namespace}, {text: forecast.Name}, {text: cmp.Or(forecast.Provider, "none")}, {text: podsOf(forecast)},
			{string(forecast.Verdict), verdictColours[forecast.Verdict]}, {},
		})
		for i, finding := range forecast.Findings {
			if i > 0 {
				rows = append(rows, make([]span, len(rows[0])))
			}
			rows[len(rows)-1][len(rows[0])-1] = span{text: finding.Message}
		}
	}
	out.table(namespaced(withNamespace, []string{"NAMESPACE", "NAME", "PROVIDER", "PODS", "VERDICT", "WHY"}, rows))
	printStrategies(out, forecasts, withNamespace)
	printNextApplies(out, forecasts, withNamespace)
	printTotals(out, forecasts)
}

// printTotals ends a preview with what concerns all of its Canaries.
func printTotals(out terminal, forecasts []*preview.Forecast) {
	unchecked, unguarded := sets.New[string](), 0
	for _, forecast := range forecasts {
		if unchecked.Insert(forecast.Unchecked...); !forecast.Guarded {
			unguarded++
		}
	}
	if len(forecasts) > 1 || unguarded > 0 {
		out.line()
	}
	if verdicts := tally(forecasts); len(forecasts) > 1 {
		out.line(text("%d ready, %d with warnings, %d blocked.", verdicts[preview.Ready], verdicts[preview.Warn], verdicts[preview.Blocked]))
	}
	if unguarded > 0 {
		warnOfUnguarded(out, unguarded)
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
			rows = append(rows, []span{{text: forecast.Namespace}, {text: forecast.Name}, {text: string(s.Name)}, {text: extraOf(s)}, {text: s.Why}})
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
			printDiff(s.out, change.Diff)
		}
		if forecast.Manifests == nil && forecast.Verdict == preview.Blocked {
			s.out.line(text("%s/%s: the rest follows once it is unblocked", forecast.Namespace, forecast.Name).in(red))
		}
	}
}

func podsOf(forecast *preview.Forecast) string {
	if forecast.Pods == nil {
		return "-"
	}
	return fmt.Sprintf("%d -> %d", forecast.Pods.From, forecast.Pods.To)
}

func extraOf(s *preview.Strategy) string {
	return fmt.Sprintf("%s, %s CPU, %s memory", count(int(s.ExtraPods), "pod", "pods"), &s.ExtraCPU, &s.ExtraMemory)
}

func printDiff(out terminal, diff string) {
	for line := range strings.Lines(diff) {
		out.verbatim(span{strings.TrimSuffix(line, "\n"), map[byte]colour{'+': green, '-': red, '@': cyan}[line[0]]})
	}
}
