// Command cluster-tools installs the local cluster's programs, showing the progress that go test would hide.
// With the argument kind, it installs those of the kind cluster.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/canary-revert/revert/internal/localcluster"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	install := localcluster.Install
	if slices.Contains(os.Args[1:], "kind") {
		install = localcluster.InstallKind
	}
	err := install(ctx, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}
