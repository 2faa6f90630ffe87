package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/canary-revert/revert/internal/controller"
)

type controllerFlags struct {
	options                     controller.ProcessOptions
	kubeconfig, selector, guard string
	pipeline                    pipelineFlags
	logs                        logFlags
}

func newControllerCommand() *cobra.Command {
	var flags controllerFlags
	command := &cobra.Command{
		Use:   "controller",
		Short: "Guard Canaries, and hand back each one that is deleted",
		Example: `  # Beside a Flagger that runs with -mesh-provider=gatewayapi:v1
  revert controller --mesh-provider=gatewayapi:v1

  # Only Canaries in one namespace that carry canary-revert.io/enabled=true
  revert controller --namespace=shop --guard=opt-in`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := errors.Join(flags.validate(), flags.pipeline.validate(), flags.logs.apply()); err != nil {
				return err
			}
			if err := flags.run(command); err != nil {
				return runError{err}
			}
			return nil
		},
	}
	flags.bind(command.Flags())
	flags.pipeline.bind(command.Flags())
	flags.logs.bind(command.Flags())
	return command
}

func (f *controllerFlags) bind(flags *pflag.FlagSet) {
	options := &f.options
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "Path of a kubeconfig. Default: $KUBECONFIG, ~/.kube/config, or the pod's service account")
	flags.StringVar(&options.Namespace, "namespace", "", "Look after Canaries in this namespace only")
	flags.StringVar(&f.selector, "watch-label-selector", "", "Look after Canaries with these labels only")
	flags.StringVar(&f.guard, "guard", "all", "Which Canaries to guard: all, or opt-in (those with canary-revert.io/enabled=true)")
	flags.StringVar(&options.MetricsAddr, "metrics-addr", ":8080", "Address of /metrics; 0 turns it off")
	flags.StringVar(&options.HealthAddr, "health-addr", ":9440", "Address of /healthz and /readyz; 0 turns them off")
	flags.BoolVar(&options.LeaderElection, "enable-leader-election", false, "Act only while holding a Lease, so that several replicas can run")
	flags.IntVar(&options.MaxConcurrent, "max-concurrent", 0, "Most hand-backs that may run both copies at once; 0 is no cap")
}

func (f *controllerFlags) validate() (err error) {
	options := &f.options
	if options.Selector, err = labels.Parse(f.selector); err != nil {
		return fmt.Errorf("--watch-label-selector: %w", err)
	}
	if problems := validation.IsDNS1123Label(options.Namespace); options.Namespace != "" && len(problems) > 0 {
		return fmt.Errorf("--namespace is %q: %s", options.Namespace, strings.Join(problems, "; "))
	}
	options.OptIn = f.guard == "opt-in"
	switch {
	case f.guard != "all" && !options.OptIn:
		return fmt.Errorf("--guard is %q, but takes all or opt-in", f.guard)
	case options.MaxConcurrent < 0:
		return errors.New("--max-concurrent cannot be negative")
	}
	return nil
}

func (f *controllerFlags) run(command *cobra.Command) error {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.kubeconfig
	kubeconfig := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{})
	config, err := kubeconfig.ClientConfig()
	if err != nil {
		return fmt.Errorf("load the kubeconfig: %w", err)
	}
	if f.options.LeaseNamespace, _, err = kubeconfig.Namespace(); err != nil {
		return fmt.Errorf("load the kubeconfig: %w", err)
	}
	if f.options.MeshConfig, err = f.pipeline.meshConfig(); err != nil {
		return err
	}
	if os.Getenv("GOGC") == "" {
		paceCollector(command.Context())
	}
	f.options.Lifecycle = f.pipeline.Options
	return controller.Run(command.Context(), config, f.options)
}
