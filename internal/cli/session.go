// Package cli does the work of the commands that people run: plan, run, status, resume and unguard.
package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"golang.org/x/sync/errgroup"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/controller"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/lifecycle"
	"github.com/canary-revert/revert/internal/nextapply"
	"github.com/canary-revert/revert/internal/printable"
)

// Errors that have an exit code of their own.
var (
	ErrBlocked  = errors.New("blocked")
	ErrTimedOut = errors.New("still running at --timeout")
)

// UsageError is a fault of the command line.
type UsageError struct{ error }

func usage(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// parallelReads is how many Canaries are looked at at once.
const parallelReads = 16

// Options is what all commands share.
type Options struct {
	genericiooptions.IOStreams
	// Program is how the user invokes revert, for the commands that it suggests.
	Program    string
	Kubeconfig *genericclioptions.ConfigFlags
	// MeshConfig reaches the cluster that holds the routes. It is nil if there is only one.
	MeshConfig *rest.Config
	Lifecycle  lifecycle.Options
	// Output is "", "json" or "yaml".
	Output string
}

// Session is a connection to a cluster.
type Session struct {
	Options
	client    client.Client
	engine    *lifecycle.Engine
	namespace string
	out       terminal
	// crdOutdated is set if the cluster's RevertPlan CRD is older than this program.
	crdOutdated bool
	// toApply are the manifests that revert plan was given.
	toApply nextapply.Manifests
}

// Connect checks that the cluster answers and has Flagger's CRD.
func Connect(options Options) (*Session, error) {
	s := &Session{Options: options, out: newTerminal(options.Out)}
	config, err := options.Kubeconfig.ToRESTConfig()
	if err != nil {
		return nil, fmt.Errorf("load the kubeconfig: %w", err)
	}
	if s.namespace, _, err = options.Kubeconfig.ToRawKubeConfigLoader().Namespace(); err != nil {
		return nil, fmt.Errorf("load the kubeconfig: %w", err)
	}
	mapper, err := options.Kubeconfig.ToRESTMapper()
	if err != nil {
		return nil, err
	}
	config = controller.Tuned(config)
	config.WarningHandler = rest.NoWarnings{}
	if s.client, err = client.New(config, client.Options{Scheme: kube.NewScheme(), Mapper: mapper}); err != nil {
		return nil, err
	}
	if mesh := options.MeshConfig; mesh != nil && mesh.Host != config.Host {
		if s.Lifecycle.Mesh, err = client.New(controller.Tuned(mesh), client.Options{Scheme: kube.NewScheme()}); err != nil {
			return nil, err
		}
	}
	s.engine = lifecycle.New(s.client, s.Lifecycle)

	kind := kube.KindOf(&flaggerv1.Canary{})
	if _, err := mapper.RESTMapping(kind.GroupKind(), kind.Version); kube.Absent(err) {
		return nil, fmt.Errorf("the cluster at %s does not serve Canaries: is Flagger installed there?", config.Host)
	} else if err != nil {
		return nil, fmt.Errorf("reach the cluster: %w", err)
	}
	return s, s.checkCRD(config)
}

// note writes a line that is no part of the result.
func (s *Session) note(format string, args ...any) {
	_, _ = fmt.Fprintln(s.ErrOut, printable.Line(fmt.Sprintf(format, args...)))
}

// inParallel returns the results in the order of the items, or the first error.
func inParallel[T, R any](ctx context.Context, limit int, items []T, do func(context.Context, T) (R, error)) ([]R, error) {
	results := make([]R, len(items))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for i, item := range items {
		group.Go(func() (err error) {
			results[i], err = do(ctx, item)
			return err
		})
	}
	return results, group.Wait()
}

// withTimeout ends with ErrTimedOut as the cause. Zero is no timeout.
func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, timeout, ErrTimedOut)
}

func timedOut(ctx context.Context) bool { return errors.Is(context.Cause(ctx), ErrTimedOut) }

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}

// forTidying returns a context that outlives ctx by tidyPatience. Until ctx ends it has no deadline, since a slow API server is no failure.
func forTidying(ctx context.Context) (context.Context, context.CancelFunc) {
	tidying, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(tidyPatience, cancel) })
	return tidying, func() {
		stop()
		cancel()
	}
}
