package main

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/canary-revert/revert/internal/cli"
	"github.com/canary-revert/revert/internal/crd"
)

func newPlanCommand() *cobra.Command {
	var options cli.PlanOptions
	command := &cobra.Command{
		Use:   "plan [NAME...]",
		Short: "Show what a hand-back would do, and change nothing",
		Example: `  # Every Canary in the cluster
  revert plan -A

  # Each change that deleting one would make
  revert plan canary/web -n shop --diff

  # A report for a change request
  revert plan -n shop -o markdown

  # The Services and routes that Git must hold once Flagger is gone
  revert plan -n shop --export --only-new > routing.yaml

  # What the next apply would do afterwards
  helm template web ./chart --set canary.enabled=false |
    revert plan web -n shop -f -`,
	}
	command.Flags().BoolVar(&options.Diff, "diff", false, "Show each change")
	command.Flags().BoolVar(&options.Export, "export", false, "Print the Services and routes that are kept, as manifests")
	command.Flags().BoolVar(&options.OnlyNew, "only-new", false, "With --export, print only what no manifest holds yet")
	command.Flags().StringSliceVarP(&options.Filenames, "filename", "f", nil, "The manifests that will be applied afterwards: a file, a folder or -")
	command.Flags().BoolVar(&options.Strict, "strict", false, "Exit with 3 on a warning too")
	validate := bindRequest(command, &options.Request)
	return (&clientCommand{
		selection: &options.Selection, request: &options.Request, formats: []string{cli.Wide, cli.Markdown},
		validate: func() error {
			switch output := command.Flag("output").Value.String(); {
			case options.OnlyNew && !options.Export:
				return errors.New("--only-new needs --export")
			case options.Export && options.Diff:
				return errors.New("--export prints manifests and --diff prints changes: give only one of them")
			case options.Export && (output == cli.Wide || output == cli.Markdown):
				return errors.New("--export prints manifests, so --output must be json or yaml")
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
		Short: "Preview, delete Canaries, and follow each hand-back to its end",
		Long: `Preview, delete the Canaries, and follow each hand-back to its end.

A running controller does the work. Without one, this command does.
After an interruption, run it again.`,
		Example: `  # One Canary
  revert run web -n shop

  # A wave, ten at a time, from a script
  revert run -A -l wave=1 --max-concurrent=10 --yes

  # Before switching the Canary off in a Helm chart
  revert run web -n shop --keep-canary`,
	}
	flags := command.Flags()
	flags.BoolVarP(&options.Yes, "yes", "y", false, "Do not ask, not even before installing the CRD")
	flags.BoolVar(&options.DryRun, "dry-run", false, "Only show what would be done")
	flags.BoolVar(&options.Strict, "strict", false, "Start no Canary that has a warning either, and fail if none matches")
	flags.DurationVar(&options.Timeout, "timeout", 0, "Stop following after this long, and exit with 4; 0 is never")
	flags.IntVar(&options.MaxConcurrent, "max-concurrent", 5, "How many hand-backs run at once")
	flags.IntVar(&options.MaxBlocked, "max-blocked", 1, "Start no more once this many are blocked or have failed; 0 never stops")
	validate := bindRequest(command, &options.Request)
	return (&clientCommand{
		selection: &options.Selection, explicit: true, request: &options.Request,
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
	command.Flags().BoolVarP(&options.Watch, "watch", "w", false, "Go on to print each change, until interrupted")
	command.Flags().DurationVar(&options.Timeout, "timeout", 0, "Stop after this long, with exit code 4 if it was waiting; 0 is never")
	return (&clientCommand{
		selection: &options.Selection,
		validate: func() error {
			if options.Wait && options.Watch {
				return errors.New("--wait ends with the hand-backs and --watch goes on: give only one of them")
			}
			return validateTimeout(options.Timeout)
		},
		run: func(ctx context.Context, s *cli.Session) error { return s.Status(ctx, options) },
	}).attach(command)
}

func newRepairCommand() *cobra.Command {
	options := cli.RepairOptions{Selection: cli.Selection{OfWorkloads: true}}
	command := &cobra.Command{
		Use:   "repair (NAME... | -l SELECTOR | --all)",
		Short: "Bring back an application whose Canary is gone already",
		Long: `Bring back an application whose Canary is gone already.

NAME is the workload's. The command shows what it has found and what it will
change, and asks before it writes. Neither Flagger nor the controller need be
installed.`,
		Example: `  # An application that has been down since its Canary was deleted
  revert repair web -n shop

  # The same, where Flagger had made the Service or a route
  revert repair web -n shop -f canary.yaml

  # What is broken anywhere in the cluster
  revert repair --all -A --dry-run`,
	}
	flags := command.Flags()
	flags.BoolVarP(&options.Yes, "yes", "y", false, "Do not ask")
	flags.BoolVar(&options.DryRun, "dry-run", false, "Only show what was found, and what would change")
	flags.StringSliceVarP(&options.Filenames, "filename", "f", nil, "The deleted Canaries' manifests: a file, a folder or -")
	flags.Int32Var(&options.Replicas, "replicas", 0, "How many pods a stopped Deployment gets. Default: what the cluster shows, or 1")
	flags.DurationVar(&options.Timeout, "timeout", 0, "Stop following after this long, and exit with 4; 0 is never")
	return (&clientCommand{
		selection: &options.Selection, explicit: true, request: &options.Request,
		validate: func() error {
			if flags.Changed("replicas") && options.Replicas < 1 {
				return errors.New("--replicas must be at least 1")
			}
			return validateTimeout(options.Timeout)
		},
		run: func(ctx context.Context, s *cli.Session) error { return s.Repair(ctx, options) },
	}).attach(command)
}

func newResumeCommand() *cobra.Command {
	var options cli.ResumeOptions
	command := &cobra.Command{
		Use:   "resume (NAME... | -l SELECTOR | --all)",
		Short: "Give the application of a kept Canary back to Flagger",
		Example: `  # After revert run --keep-canary
  revert resume web -n shop

  # Even though the target has been released to since
  revert resume web -n shop --accept=PrimaryOutdated`,
	}
	accept := command.Flags().StringSlice("accept", nil, "Reasons that should not block, such as PrimaryOutdated")
	command.Flags().DurationVar(&options.Timeout, "timeout", 0, "Stop following after this long, and exit with 4; 0 is never")
	return (&clientCommand{
		selection: &options.Selection, explicit: true, request: &options.Request,
		validate: func() (err error) {
			options.Request.Accept, err = parseAccept(*accept)
			return cmp.Or(err, validateTimeout(options.Timeout))
		},
		run: func(ctx context.Context, s *cli.Session) error { return s.Resume(ctx, options) },
	}).attach(command)
}

func newUnguardCommand() *cobra.Command {
	var options cli.UnguardOptions
	command := &cobra.Command{
		Use:   "unguard (NAME... | -l SELECTOR | --all)",
		Short: "Remove revert's finalizers, anchors and plans from Canaries",
		Long: `Let active hand-backs finish, then remove revert's finalizers, anchors and
plans.

Each Canary gets canary-revert.io/enabled=false, so that a running controller
does not guard it again.`,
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

func validateTimeout(timeout time.Duration) error {
	if timeout < 0 {
		return errors.New("--timeout cannot be negative")
	}
	return nil
}
