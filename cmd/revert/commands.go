package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/canary-revert/revert/internal/cli"
	"github.com/canary-revert/revert/internal/crd"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

func newPlanCommand() *cobra.Command {
	var options cli.PlanOptions
	command := &cobra.Command{
		Use:   "plan [NAME...]",
		Short: "Show what handing back each Canary would do, and change nothing",
		Example: `  # Every Canary in the cluster
  revert plan -A

  # Each change that deleting one would make
  revert plan canary/web -n shop --diff

  # The Services and routes that Git must hold once Flagger is gone
  revert plan -n shop --export --only-new > routing.yaml

  # What the next apply would do afterwards
  helm template web ./chart --set canary.enabled=false | revert plan web -n shop -f -`,
	}
	command.Flags().BoolVar(&options.Diff, "diff", false, "Show each change")
	command.Flags().BoolVar(&options.Export, "export", false, "Print the Services and routes that are kept, as manifests")
	command.Flags().BoolVar(&options.OnlyNew, "only-new", false, "With --export, print only what no manifest holds yet")
	command.Flags().StringSliceVarP(&options.Filenames, "filename", "f", nil, "The manifests that will be applied afterwards: a file, a folder or -")
	command.Flags().BoolVar(&options.Strict, "strict", false, "Exit with 3 on a warning too")
	command.MarkFlagsMutuallyExclusive("diff", "export")
	validate := bindRequest(command, &options.Request)
	return (&clientCommand{
		selection: &options.Selection,
		validate: func() error {
			if options.OnlyNew && !options.Export {
				return errors.New("--only-new needs --export")
			}
			return validate()
		},
		run: func(ctx context.Context, s *cli.Session) error { return s.Plan(ctx, options) },
	}).attach(command)
}

func newRunCommand() *cobra.Command {
	var options cli.RunOptions
	command := &cobra.Command{
		Use:   "run (NAME... | -l SELECTOR | --all)",
		Short: "Preview, delete the Canaries, and follow each hand-back to its end",
		Long: `Preview, delete the Canaries, and follow each hand-back to its end.

A running controller does the work. Without one, this command does. After an interruption, run it again.`,
		Example: `  # One Canary
  revert run web -n shop

  # A wave, ten at a time, from a script
  revert run -A -l wave=1 --max-concurrent=10 --yes

  # Before switching the Canary off in a Helm chart
  revert run web -n shop --keep-canary`,
	}
	flags := command.Flags()
	flags.BoolVarP(&options.Yes, "yes", "y", false, "Do not ask, not even before installing the CRD")
	flags.BoolVar(&options.Strict, "strict", false, "Start no Canary that has a warning either, and fail if none matches")
	flags.DurationVar(&options.Timeout, "timeout", 0, "Stop following after this long, and exit with 4; 0 is never")
	flags.IntVar(&options.MaxConcurrent, "max-concurrent", 5, "How many hand-backs run at once")
	flags.IntVar(&options.MaxBlocked, "max-blocked", 1, "Start no more once this many are blocked or have failed; 0 never stops")
	validate := bindRequest(command, &options.Request)
	return (&clientCommand{
		selection: &options.Selection, explicit: true,
		validate: func() error {
			if options.MaxConcurrent < 1 || options.MaxBlocked < 0 {
				return errors.New("--max-concurrent must be at least 1, and --max-blocked cannot be negative")
			}
			return cmp.Or(validateTimeout(options.Timeout), validate())
		},
		run: func(ctx context.Context, s *cli.Session) error { return s.Run(ctx, options) },
	}).attach(command)
}

func newStatusCommand() *cobra.Command {
	var options cli.StatusOptions
	command := &cobra.Command{
		Use:   "status [NAME...]",
		Short: "Show where each hand-back stands, and how to resolve a block",
		Example: `  # What is stuck, and why
  revert status -A

  # After kubectl delete --wait=false
  revert status web -n shop --wait --timeout=10m`,
	}
	command.Flags().BoolVar(&options.Wait, "wait", false, "Wait until each hand-back has ended or is blocked")
	command.Flags().DurationVar(&options.Timeout, "timeout", 0, "Stop waiting after this long, and exit with 4; 0 is never")
	return (&clientCommand{
		selection: &options.Selection, validate: func() error { return validateTimeout(options.Timeout) },
		run: func(ctx context.Context, s *cli.Session) error { return s.Status(ctx, options) },
	}).attach(command)
}

func newResumeCommand() *cobra.Command {
	var options cli.ResumeOptions
	command := &cobra.Command{
		Use:   "resume (NAME... | -l SELECTOR | --all)",
		Short: "Call off the hand-back of a kept Canary, and follow until Flagger has the application again",
		Example: `  # After revert run --keep-canary
  revert resume web -n shop

  # Even though the target has been released to since
  revert resume web -n shop --accept=PrimaryOutdated`,
	}
	accept := command.Flags().StringSlice("accept", nil, "Reasons that should not block, such as PrimaryOutdated")
	command.Flags().DurationVar(&options.Timeout, "timeout", 0, "Stop following after this long, and exit with 4; 0 is never")
	return (&clientCommand{
		selection: &options.Selection, explicit: true,
		validate: func() (err error) {
			options.Accept, err = parseAccept(*accept)
			return cmp.Or(err, validateTimeout(options.Timeout))
		},
		run: func(ctx context.Context, s *cli.Session) error { return s.Resume(ctx, options) },
	}).attach(command)
}

func newUnguardCommand() *cobra.Command {
	var options cli.UnguardOptions
	command := &cobra.Command{
		Use:   "unguard (NAME... | -l SELECTOR | --all)",
		Short: "Let active hand-backs finish, then remove revert's finalizers, anchors and plans",
		Long: `Let active hand-backs finish, then remove revert's finalizers, anchors and plans.

Each Canary gets canary-revert.io/enabled=false, so that a running controller does not guard it again.`,
		Example: `  # Before removing the controller
  revert unguard --all -A

  # What that would do
  revert unguard --all -A --dry-run`,
	}
	command.Flags().BoolVar(&options.DryRun, "dry-run", false, "Only list what would be done")
	command.Flags().DurationVar(&options.Timeout, "timeout", 10*time.Minute, "How long to wait for active hand-backs; 0 is for ever")
	return (&clientCommand{
		selection: &options.Selection, explicit: true, validate: func() error { return validateTimeout(options.Timeout) },
		run: func(ctx context.Context, s *cli.Session) error { return s.Unguard(ctx, options) },
	}).attach(command)
}

func newCRDCommand() *cobra.Command {
	return &cobra.Command{
		Use: "crd", Short: "Print the RevertPlan CRD that this version needs", Args: cobra.NoArgs,
		Example: "  # After an upgrade, since Helm does not upgrade CRDs\n  revert crd | " + crd.Apply,
		RunE: func(command *cobra.Command, _ []string) error {
			_, err := command.OutOrStdout().Write(crd.Manifest)
			return err
		},
	}
}

func newVersionCommand() *cobra.Command {
	var output string
	command := &cobra.Command{
		Use: "version", Short: "Print the version", Example: "  revert version -o json", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			build := struct {
				Version  string `json:"version"`
				Go       string `json:"go"`
				Platform string `json:"platform"`
			}{"(devel)", runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			// The go command stamps the module's version, or the checkout's tag or commit.
			if info, stamped := debug.ReadBuildInfo(); stamped {
				build.Version = cmp.Or(info.Main.Version, build.Version)
			}
			if err := validateOutput(output); err != nil {
				return err
			}
			if output != "" {
				return cli.Print(command.OutOrStdout(), output, build)
			}
			_, err := fmt.Fprintln(command.OutOrStdout(), "revert", build.Version, build.Go, build.Platform)
			return err
		},
	}
	bindOutput(command, &output)
	return command
}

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
	command.MarkFlagsMutuallyExclusive("keep-canary", "preserve")
	_ = command.RegisterFlagCompletionFunc("strategy", cobra.FixedCompletions(strategies, cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
	_ = command.RegisterFlagCompletionFunc("revision", cobra.FixedCompletions(revisions, cobra.ShellCompDirectiveNoFileComp))  // The flag exists.
	return func() (err error) {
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

func validateTimeout(timeout time.Duration) error {
	if timeout < 0 {
		return errors.New("--timeout cannot be negative")
	}
	return nil
}
