package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/canary-revert/revert/internal/cli"
)

type build struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func (b build) String() string { return fmt.Sprintf("revert %s %s %s", b.Version, b.Go, b.Platform) }

func thisBuild() build {
	b := build{"(devel)", runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
	// The go command stamps the module's version, or the checkout's tag or commit.
	if info, stamped := debug.ReadBuildInfo(); stamped {
		b.Version = cmp.Or(info.Main.Version, b.Version)
	}
	return b
}

func newVersionCommand() *cobra.Command {
	var output string
	command := &cobra.Command{
		Use: "version", Short: "Print the version", Example: "  revert version -o json", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := validateOutput(output); err != nil {
				return err
			}
			if output != "" {
				return cli.Print(command.OutOrStdout(), output, thisBuild())
			}
			_, err := fmt.Fprintln(command.OutOrStdout(), thisBuild())
			return err
		},
	}
	bindOutput(command, &output)
	return command
}
