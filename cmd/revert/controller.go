package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/canary-revert/revert/internal/controller"
	"github.com/canary-revert/revert/pkg/revert"
)

type controllerFlags struct {
	options                                     controller.Options
	kubeconfig, meshKubeconfig, selector, guard string
	logs                                        logFlags
}

func newControllerCommand() *cobra.Command {
	flags := controllerFlags{options: controller.Options{Pipeline: revert.DefaultOptions()}}
	command := &cobra.Command{
		Use:   "controller",
		Short: "Guard Canaries, and hand back the application of each one that is deleted",
		Example: `  # Beside a Flagger that runs with -mesh-provider=gatewayapi:v1
  revert controller --mesh-provider=gatewayapi:v1

  # Only Canaries in one namespace that carry canary-revert.io/enabled=true
  revert controller --namespace=shop --guard=opt-in`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := errors.Join(flags.validate(), flags.logs.apply()); err != nil {
				return err
			}
			if err := flags.run(command); err != nil {
				return runError{err}
			}
			return nil
		},
	}
	flags.bind(command.Flags())
	flags.logs.bind(command.Flags())
	return command
}

func (f *controllerFlags) bind(flags *pflag.FlagSet) {
	options, pipeline := &f.options, &f.options.Pipeline
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "Path of a kubeconfig. Default: $KUBECONFIG, ~/.kube/config, or the pod's service account")
	flags.StringVar(&options.Namespace, "namespace", "", "Look after Canaries in this namespace only")
	flags.StringVar(&f.selector, "watch-label-selector", "", "Look after Canaries with these labels only")
	flags.StringVar(&f.guard, "guard", "all", "Which Canaries to guard: all, or opt-in (those with canary-revert.io/enabled=true)")
	flags.StringVar(&options.MetricsAddr, "metrics-addr", ":8080", "Address of /metrics; 0 turns it off")
	flags.StringVar(&options.HealthAddr, "health-addr", ":9440", "Address of /healthz and /readyz; 0 turns them off")
	flags.BoolVar(&options.LeaderElection, "enable-leader-election", false, "Act only while holding a Lease, so that several replicas can run")
	flags.DurationVar(&pipeline.Drain, "drain", pipeline.Drain, "Time between moving the traffic and removing the primary")
	flags.DurationVar(&pipeline.AutoscalerSettle, "autoscaler-settle", pipeline.AutoscalerSettle, "Time for which an autoscaler stays held after the traffic has moved")
	flags.IntVar(&options.MaxConcurrent, "max-concurrent", 0, "Most hand-backs that may run both copies at once; 0 is no cap")

	flags.StringVar(&pipeline.MeshProvider, "mesh-provider", pipeline.MeshProvider, "As in Flagger: the provider of Canaries that name none")
	flags.StringSliceVar(&pipeline.SelectorLabels, "selector-labels", pipeline.SelectorLabels, "As in Flagger: the pod labels that may tell the primary from the target")
	flags.StringVar(&pipeline.IngressAnnotationsPrefix, "ingress-annotations-prefix", pipeline.IngressAnnotationsPrefix, "As in Flagger: the prefix of NGINX's canary annotations")
	flags.StringVar(&f.meshKubeconfig, "kubeconfig-service-mesh", "", "As in Flagger: path of a kubeconfig for the cluster that holds the routes")
	flags.BoolVar(&pipeline.ConfigTracking, "enable-config-tracking", pipeline.ConfigTracking, "As in Flagger: whether the primary has copies of ConfigMaps and Secrets")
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
	case options.Pipeline.Drain < 0 || options.Pipeline.AutoscalerSettle < 0 || options.MaxConcurrent < 0:
		return errors.New("--drain, --autoscaler-settle and --max-concurrent cannot be negative")
	case len(options.Pipeline.SelectorLabels) == 0:
		return errors.New("--selector-labels needs at least one label")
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
	if f.meshKubeconfig != "" {
		if f.options.MeshConfig, err = clientcmd.BuildConfigFromFlags("", f.meshKubeconfig); err != nil {
			return fmt.Errorf("load --kubeconfig-service-mesh: %w", err)
		}
	}
	return controller.Run(command.Context(), config, f.options)
}
