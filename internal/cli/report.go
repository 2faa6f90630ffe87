package cli

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/canary-revert/revert/internal/preview"
)

// This file prints forecasts as a report, from which a change can be approved.

// fact is one line of an application's report.
type fact struct{ title, value string }

func factsOf(forecast *preview.Forecast) []fact {
	facts := []fact{{"Target", forecast.Target}, {"Provider", cmp.Or(forecast.Provider, "none, since no route was found")}}
	if len(forecast.Images) > 0 {
		facts = append(facts, fact{"Surviving image", strings.Join(forecast.Images, ", ")})
	}
	if forecast.Pods != nil {
		facts = append(facts, fact{"Target's pods", podsOf(forecast)})
	}
	if s := forecast.Strategy; s != nil {
		facts = append(facts, fact{"Strategy", strings.TrimSuffix(fmt.Sprintf("%s: %s", s.Name, s.Why), ": ")}, fact{"Extra at most", extraOf(s)})
	}
	if forecast.ExpectedSeconds > 0 {
		facts = append(facts, fact{"Expected time", "about " + (time.Duration(forecast.ExpectedSeconds) * time.Second).String()})
	}
	nothing := "nothing"
	if forecast.Verdict == preview.Blocked && forecast.Manifests == nil {
		nothing = "not known until it is unblocked"
	}
	facts = append(facts,
		fact{"Deleted", cmp.Or(strings.Join(forecast.Deleted, ", "), nothing)},
		fact{"Must go into Git", cmp.Or(strings.Join(forecast.ForGit, ", "), nothing)})
	for _, finding := range forecast.Findings {
		facts = append(facts, fact{map[preview.Verdict]string{preview.Blocked: "Blocked", preview.Warn: "Warning"}[finding.Verdict], finding.Message})
	}
	for _, effect := range forecast.NextApply {
		facts = append(facts, fact{"At the next apply", effect.Message})
	}
	return facts
}

func printFacts(out terminal, facts []fact) {
	const valueAt = 22
	for _, fact := range facts {
		out.hanging(valueAt, text("  %-*s", valueAt-2, fact.title).in(faint), span{text: fact.value})
	}
}

func printWide(out terminal, forecasts []*preview.Forecast) {
	for i, forecast := range forecasts {
		if i > 0 {
			out.line()
		}
		out.line(text("%s/%s: ", forecast.Namespace, forecast.Name).in(bold), span{string(forecast.Verdict), verdictColours[forecast.Verdict]})
		printFacts(out, factsOf(forecast))
	}
	printTotals(out, forecasts)
}

func printMarkdown(out terminal, forecasts []*preview.Forecast, withDiffs bool) {
	out.line(text("# Hand-back of %s", count(len(forecasts), "Canary", "Canaries")))
	for _, forecast := range forecasts {
		out.line()
		out.line(text("## %s/%s: %s", forecast.Namespace, forecast.Name, forecast.Verdict))
		out.line()
		out.line(text("| Item | Value |"))
		out.line(text("|---|---|"))
		for _, fact := range factsOf(forecast) {
			out.line(text("| %s | %s |", fact.title, markdownSyntax.ReplaceAllString(fact.value, `\$0`)))
		}
		if withDiffs {
			printMarkdownDiffs(out, forecast.Changes)
		}
	}
	printTotals(out, forecasts)
}

// markdownSyntax matches what could end a cell, format it, or make a link, a mention or HTML of it.
var markdownSyntax = regexp.MustCompile("[\\\\`*_\\[\\]<|~&$@#]")

func printMarkdownDiffs(out terminal, changes []preview.Change) {
	for _, change := range changes {
		if change.Diff == "" {
			continue
		}
		// A fence ends only at one that is as long.
		fence := "```"
		for strings.Contains(change.Diff, fence) {
			fence += "`"
		}
		out.line()
		out.line(text("### %s %s", change.Action, change.Object))
		out.line()
		out.line(text("%sdiff", fence))
		printDiff(out, change.Diff)
		out.line(text("%s", fence))
	}
}
