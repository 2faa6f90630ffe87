// Command revert hands a deleted Flagger Canary's application back to its owner.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // The auth providers that kubectl has. Exec plugins need no import.
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/canary-revert/revert/internal/cli"
	"github.com/canary-revert/revert/internal/printable"
)

const (
	exitError    = 1
	exitUsage    = 2
	exitBlocked  = 3
	exitTimedOut = 4
)

// runError is an error from doing what was asked. Any other is about the command line.
type runError struct{ error }

func (e runError) Unwrap() error { return e.error }

func main() {
	os.Exit(execute(signals.SetupSignalHandler(), newRootCommand(os.Args[0])))
}

func execute(ctx context.Context, root *cobra.Command) (exitCode int) {
	refuseUnknownShells(root)
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	cli.Say(root.ErrOrStderr(), "error: "+printable.Message(err.Error()))
	switch {
	case errors.Is(err, cli.ErrBlocked):
		return exitBlocked
	case errors.Is(err, cli.ErrTimedOut):
		return exitTimedOut
	case errors.As(err, &runError{}) && !errors.As(err, &cli.UsageError{}):
		return exitError
	}
	root.PrintErrf("Run '%s --help' for usage.\n", command.CommandPath())
	return exitUsage
}

func newRootCommand(invokedAs string) *cobra.Command {
	program := "revert"
	if strings.HasPrefix(filepath.Base(invokedAs), "kubectl-") {
		program = "kubectl revert"
	}
	root := &cobra.Command{
		Use:   "revert",
		Short: "Hand a deleted Flagger Canary's application back, without dropping a request",
		Long: "Hand a deleted Flagger Canary's application back, without dropping a request.\n" +
			"If one is gone already and its application is down, see " + program + " repair.\n\n" +
			fmt.Sprintf("Exit codes: 0 done, %d error, %d usage, %d blocked, %d still running at --timeout.", exitError, exitUsage, exitBlocked, exitTimedOut),
		Version:       thisBuild().String(),
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: program},
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("{{.Version}}\n")
	groupFlagsInHelp(root)
	root.AddCommand(newPlanCommand(), newRunCommand(), newStatusCommand(), newRepairCommand(), newResumeCommand(), newUnguardCommand(),
		newControllerCommand(), newCRDCommand(), newVersionCommand())
	for _, command := range root.Commands() {
		command.Example = strings.ReplaceAll(command.Example, "  revert ", "  "+program+" ")
	}
	return root
}
