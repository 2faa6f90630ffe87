package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// bindRequest adds the flags that stand for annotations, and returns their check.
func bindRequest(command *cobra.Command, request *policy.Request) (validate func() error) {
	revisions := []string{string(policy.Auto), string(policy.Promoted), string(policy.Latest)}
	flags := command.Flags()
	flags.BoolVar(&request.KeepCanary, "keep-canary", false, "Hand back, but keep the Canary, suspended, with its primary")
	flags.BoolVar(&request.Preserve, "preserve", false, "Revert nothing, and leave the primary serving without an owner")
	flags.StringVar((*string)(&request.Revision), "revision", "", "Which revision survives: auto, promoted or latest. Default: what the annotation says")
	accept := flags.StringSlice("accept", nil, "Reasons of checks that should only warn, such as ServiceSelectsPrimary")
	strategies := []string{string(policy.AnyStrategy), string(policy.SideBySide), string(policy.Rolling)}
	flags.StringVar((*string)(&request.Strategy), "strategy", "", "How the traffic moves: auto, side-by-side or rolling. Default: what the annotation says")
	flags.StringVar(&request.MaxSurge, "max-surge", "", "Most extra pods while it rolls, as a count or a percentage. Default: what the annotation says, or 25%")
	flags.StringVar(&request.MaxUnavailable, "max-unavailable", "", "Most missing pods while it rolls, likewise. Default: what the annotation says, or 0")
	_ = command.RegisterFlagCompletionFunc("strategy", cobra.FixedCompletions(strategies, cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
	_ = command.RegisterFlagCompletionFunc("revision", cobra.FixedCompletions(revisions, cobra.ShellCompDirectiveNoFileComp))  // The flag exists.
	return func() (err error) {
		if request.KeepCanary && request.Preserve {
			return errors.New("--keep-canary hands back and keeps the Canary, while --preserve deletes it and hands nothing back: give only one of them")
		}
		if request.Accept, err = parseAccept(*accept); err != nil {
			return err
		}
		if request.Revision != "" && !slices.Contains(revisions, string(request.Revision)) {
			return fmt.Errorf("--revision is %q, but takes auto, promoted or latest", request.Revision)
		}
		if request.Strategy != "" && !slices.Contains(policy.Strategies, request.Strategy) {
			return fmt.Errorf("--strategy is %q, but takes auto, side-by-side or rolling", request.Strategy)
		}
		for flag, value := range map[string]string{"max-surge": request.MaxSurge, "max-unavailable": request.MaxUnavailable} {
			if _, ok := policy.ParsePods(value); value != "" && !ok {
				return fmt.Errorf("--%s is %q, but takes %s", flag, value, policy.PodCounts)
			}
		}
		return nil
	}
}

func parseAccept(values []string) ([]v1alpha1.Reason, error) {
	reasons, err := policy.ParseReasons(strings.Join(values, ","))
	if err != nil {
		return nil, fmt.Errorf("--accept is %q, but %w", strings.Join(values, ","), err)
	}
	return reasons, nil
}
