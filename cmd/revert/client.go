package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/canary-revert/revert/internal/cli"
	"github.com/canary-revert/revert/internal/policy"
)

// clientCommand is what the commands that people run share: kubectl's flags, and a way to name Canaries.
type clientCommand struct {
	selection *cli.Selection
	// explicit is for a command that writes, and so never means all Canaries by default.
	explicit bool
	// formats are the values of --output besides json and yaml.
	formats []string
	// request, which may be nil, takes those of the controller's flags that a running controller must hear of.
	request  *policy.Request
	validate func() error
	run      func(context.Context, *cli.Session) error

	kubeconfig *genericclioptions.ConfigFlags
	pipeline   pipelineFlags
	output     string
}

func (c *clientCommand) attach(command *cobra.Command) *cobra.Command {
	flags := command.Flags()
	flags.SortFlags = false
	one, many := "Canary", "Canaries"
	if command.ValidArgsFunction = c.completeNames; c.selection.OfWorkloads {
		one, many, command.ValidArgsFunction = "workload", "workloads", c.completeWorkloads
	}
	flags.StringVarP(&c.selection.Selector, "selector", "l", "", "Only "+many+" with these labels")
	flags.BoolVarP(&c.selection.AllNamespaces, "all-namespaces", "A", false, "Look in every namespace")
	flags.BoolVar(&c.selection.All, "all", false, "Every "+one+" in the namespace")
	bindOutput(command, &c.output, c.formats...)
	addGroup(command, sharedFlags, c.pipeline.bind)
	c.kubeconfig = genericclioptions.NewConfigFlags(true)
	addGroup(command, connectionFlags, c.kubeconfig.AddFlags)

	_ = command.RegisterFlagCompletionFunc("context", c.completeContexts) // The flag exists.
	_ = command.RegisterFlagCompletionFunc("namespace", c.completeNamespaces)
	command.RunE = func(command *cobra.Command, names []string) error {
		c.selection.Names = names
		if err := cmp.Or(c.selection.Validate(c.explicit), validateOutput(c.output, c.formats...), c.pipeline.validate(), c.validate()); err != nil {
			return err
		}
		if c.request != nil {
			c.pipeline.steer(flags, c.request)
		}
		switch err := c.connectAndRun(command); {
		case err == nil:
			return nil
		case command.Context().Err() != nil && !errors.Is(err, cli.ErrInterrupted):
			return runError{cli.ErrInterrupted}
		default:
			return runError{err}
		}
	}
	return command
}

func (c *clientCommand) connectAndRun(command *cobra.Command) error {
	session, err := c.connect(command)
	if err == nil && !c.selection.OfWorkloads {
		err = session.RequireFlagger(command.Context(), *c.selection)
	}
	if err != nil {
		return err
	}
	c.takeFlaggersFlags(command, session)
	return c.run(command.Context(), session)
}

// takeFlaggersFlags fills in the flags that were not given by hand.
func (c *clientCommand) takeFlaggersFlags(command *cobra.Command, session *cli.Session) {
	flaggers, from := session.FlaggersFlags(command.Context(), *c.selection)
	var taken []string
	for _, name := range cli.SharedFlags {
		if value := flaggers[name]; value != "" && !command.Flags().Changed(name) && command.Flags().Set(name, value) == nil {
			taken = append(taken, "--"+name+"="+value)
		}
	}
	if len(taken) > 0 {
		session.Reconfigure(c.pipeline.Options, from, taken)
	}
}

func (c *clientCommand) connect(command *cobra.Command) (*cli.Session, error) {
	// The libraries would log what the returned error says once, in one line.
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	mesh, err := c.pipeline.meshConfig()
	if err != nil {
		return nil, err
	}
	return cli.Connect(command.Context(), cli.Options{
		IOStreams: genericiooptions.IOStreams{In: command.InOrStdin(), Out: command.OutOrStdout(), ErrOut: command.ErrOrStderr()},
		Program:   command.Root().DisplayName(), Kubeconfig: c.kubeconfig, MeshConfig: mesh, Lifecycle: c.pipeline.Options, Output: c.output,
	})
}

// complete offers what list finds in the cluster. A shell has no use for an error.
func (c *clientCommand) complete(command *cobra.Command, typed string, list func(*cli.Session, context.Context) ([]string, error)) ([]string, cobra.ShellCompDirective) {
	var offers []string
	if session, err := c.connect(command); err == nil {
		offers, _ = list(session, command.Context())
	}
	return slices.DeleteFunc(offers, func(offer string) bool { return !strings.HasPrefix(offer, typed) }), cobra.ShellCompDirectiveNoFileComp
}

func (c *clientCommand) completeNames(command *cobra.Command, given []string, typed string) ([]string, cobra.ShellCompDirective) {
	names, directive := c.complete(command, typed, (*cli.Session).Names)
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(given, name) }), directive
}

func (c *clientCommand) completeWorkloads(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return c.complete(command, typed, (*cli.Session).Repairable)
}

func (c *clientCommand) completeNamespaces(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return c.complete(command, typed, (*cli.Session).Namespaces)
}

func (c *clientCommand) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	config, _ := c.kubeconfig.ToRawKubeConfigLoader().RawConfig()
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

func bindOutput(command *cobra.Command, output *string, more ...string) {
	formats := append([]string{cli.JSON, cli.YAML}, more...)
	command.Flags().StringVarP(output, "output", "o", "", "Print the result as "+oneOf(formats))
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
}

func validateOutput(output string, more ...string) error {
	if formats := append([]string{cli.JSON, cli.YAML}, more...); output != "" && !slices.Contains(formats, output) {
		return fmt.Errorf("--output is %q, but takes %s", output, oneOf(formats))
	}
	return nil
}

func oneOf(values []string) string {
	return strings.Join(values[:len(values)-1], ", ") + " or " + values[len(values)-1]
}
