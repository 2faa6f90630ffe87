// Command revert hands a deleted Flagger Canary's application back to its owner.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/canary-revert/revert/internal/ledger"
)

const (
	exitError = 1
	exitUsage = 2
)

// runError is an error from doing what was asked. Any other is about the command line.
type runError struct{ error }

func main() {
	command, err := newRootCommand().ExecuteContextC(signals.SetupSignalHandler())
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "error:", ledger.Printable(err.Error()))
	if errors.As(err, &runError{}) {
		os.Exit(exitError)
	}
	fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", command.CommandPath())
	os.Exit(exitUsage)
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "revert",
		Short:         "Hand a deleted Flagger Canary's application back, without dropping a request",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newControllerCommand())
	return root
}
