// Command bench deletes whole fleets of Canaries on the local cluster, and reports time, API calls and memory.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// A trial has a new cluster to itself.
type trial struct {
	name     string
	canaries int
	// flagger has revertOnDeletion do the work. Idle adds the quiet minute and the restart, and
	// ballast the unrelated objects. OneByOne deletes each Canary once the last one is gone.
	flagger, idle, ballast, oneByOne bool
	// rolling times hand-backs that roll, in place of a fleet.
	rolling bool
}

var trials = []trial{
	{name: "one", canaries: 5, oneByOne: true},
	{name: "rolling", rolling: true},
	{name: "100", canaries: 100},
	{name: "flagger", canaries: 100, flagger: true},
	{name: "1000", canaries: 1000, idle: true},
	{name: "ballast", canaries: 1000, ballast: true},
}

func main() {
	only := pflag.StringSlice("only", nil, "Run only these trials, and draw no chart: one, rolling, 100, flagger, 1000, ballast")
	chart := pflag.String("chart", "docs/fleet.svg", "Where to draw the chart")
	logs := pflag.String("logs", "", "A folder in which to keep each trial's logs, with the audit log")
	if pflag.Parse(); pflag.NArg() != 1 {
		fmt.Fprintln(os.Stderr, "usage: bench [FLAGS] PATH-OF-REVERT")
		os.Exit(2)
	}
	log.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, pflag.Arg(0), *only, *chart, *logs)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, binary string, only []string, chart, logs string) error {
	var results []*result
	for _, t := range trials {
		if len(only) > 0 && !slices.Contains(only, t.name) {
			continue
		}
		measured, err := t.run(ctx, binary, logs)
		if err != nil {
			return fmt.Errorf("trial %s: %w", t.name, err)
		}
		measured.print()
		results = append(results, measured)
	}
	switch {
	case len(results) == 0:
		return errors.New("--only names no trial")
	case len(only) > 0:
		return nil
	}
	return os.WriteFile(chart, draw(results), 0o644)
}
