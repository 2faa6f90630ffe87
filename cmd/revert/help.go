package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// The titles of the groups of flags in --help, and the annotation that gives a flag's.
const (
	ownFlags        = "Flags"
	sharedFlags     = "Flags shared with the controller"
	connectionFlags = "Connection flags, as in kubectl"

	groupKey  = "group"
	helpWidth = 80
)

// addGroup gives a command the flags that bind makes, under a title of their own.
func addGroup(command *cobra.Command, title string, bind func(*pflag.FlagSet)) {
	group := pflag.NewFlagSet(title, pflag.ContinueOnError)
	group.SortFlags = false
	bind(group)
	group.VisitAll(func(flag *pflag.Flag) { flag.Annotations = map[string][]string{groupKey: {title}} })
	command.Flags().AddFlagSet(group)
}

// groupFlagsInHelp replaces the one list of flags in the help of root and its commands.
func groupFlagsInHelp(root *cobra.Command) {
	cobra.AddTemplateFunc("groupedFlags", groupedFlags)
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(), "Flags:\n{{.LocalFlags.FlagUsages ", "{{groupedFlags .LocalFlags ", 1))
}

func groupedFlags(flags *pflag.FlagSet) string {
	var help strings.Builder
	for _, title := range []string{ownFlags, sharedFlags, connectionFlags} {
		group := pflag.NewFlagSet(title, pflag.ContinueOnError)
		group.SortFlags = false
		flags.VisitAll(func(flag *pflag.Flag) {
			if cmp.Or(strings.Join(flag.Annotations[groupKey], ""), ownFlags) == title {
				group.AddFlag(flag)
			}
		})
		if group.HasFlags() {
			fmt.Fprintf(&help, "%s:\n%s\n", title, group.FlagUsagesWrapped(helpWidth))
		}
	}
	return help.String()
}

// refuseUnknownShells makes revert completion fail where cobra would print the help, and so write that into the user's profile.
func refuseUnknownShells(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"}) // It has just been added.
	var shells []string
	for _, shell := range completion.Commands() {
		shells = append(shells, shell.Name())
	}
	completion.Args = cobra.ArbitraryArgs
	completion.RunE = func(command *cobra.Command, args []string) error {
		if len(args) == 0 {
			return command.Help()
		}
		return fmt.Errorf("there is no completion for the shell %q, only for %s", args[0], oneOf(shells))
	}
}
