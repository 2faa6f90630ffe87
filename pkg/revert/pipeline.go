// Package revert hands a deleted Flagger Canary's application back to its owner.
//
// A Pipeline is an ordered list of idempotent steps. Run makes one pass over them, stops at the first that
// is not finished, and says when to call again. All progress is in the RevertPlan, so any process can make the next pass.
package revert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/footprint"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/ledger"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/mesh"
)

// Options configures a Pipeline. Start from DefaultOptions.
type Options struct {
	// Drain is the time between moving the traffic and removing the primary.
	Drain time.Duration
	// AutoscalerSettle takes the place of a shorter drain while an autoscaler is held.
	AutoscalerSettle time.Duration

	// These four must match Flagger's flags.
	IngressAnnotationsPrefix string
	MeshProvider             string
	SelectorLabels           []string
	ConfigTracking           bool

	// Providers are the mesh and ingress providers, by Flagger's names for them.
	Providers mesh.Registry
	// Live reads past the client's cache. Leave it nil if the client has none.
	Live client.Reader
	// Mesh is the cluster that holds the routes, if Flagger's --kubeconfig-service-mesh names
	// another one. MeshLive is to it what Live is to the client.
	Mesh     client.Client
	MeshLive client.Reader
	// Recorder receives events. It may be nil.
	Recorder record.EventRecorder
	// Observer is told how long things took. It may be nil.
	Observer Observer
	// Clock tells the time.
	Clock clock.PassiveClock
	// DryRun is for a client that only pretends to write. What the steps wait for will then
	// never happen, so a pass goes on as if it had, and stops only at a block.
	DryRun bool
}

// DefaultOptions returns the defaults of the controller's flags, and the built-in providers.
func DefaultOptions() Options {
	return Options{
		Drain:                    5 * time.Second,
		AutoscalerSettle:         time.Minute,
		MeshProvider:             "istio",
		SelectorLabels:           []string{"app", "name", "app.kubernetes.io/name"},
		ConfigTracking:           true,
		IngressAnnotationsPrefix: "nginx.ingress.kubernetes.io",
		Providers:                mesh.Builtin(),
		Clock:                    clock.RealClock{},
	}
}

// Pipeline runs hand-backs. Once its steps are set, it is safe for concurrent use on different plans.
type Pipeline struct {
	options Options
	loader  footprint.Loader
	steps   []Step
	// justMoved holds the UIDs of plans whose traffic has just moved. Losing it costs a write, and nothing else.
	justMoved *cache.Expiring
}

// New returns a pipeline of the built-in steps. The client's scheme must know Canaries and RevertPlans.
func New(c client.Client, options Options) *Pipeline {
	loader := footprint.Loader{
		Client: c, Live: cmp.Or[client.Reader](options.Live, c), Providers: options.Providers,
		DefaultProvider: options.MeshProvider, SelectorLabels: options.SelectorLabels,
		TrackConfigs: options.ConfigTracking, IngressAnnotationsPrefix: options.IngressAnnotationsPrefix,
	}.WithMesh(options.Mesh, options.MeshLive)
	return &Pipeline{
		options:   options,
		loader:    loader,
		justMoved: cache.NewExpiring(),
		steps: []Step{
			{StepFence, fence},
			{StepTerminating, markTerminating},
			{StepShield, shield},
			{StepScaler, byTarget(holdScaler, skipScaler)},
			{StepWorkload, byTarget(startTarget, restoreDirect)},
			{StepReady, byTarget(awaitTarget, awaitDirect)},
			{StepService, byTarget(restoreService, adoptDirect)},
			{StepMesh, restoreRoutes},
			{StepDrain, drain},
			{StepRelease, release},
		},
	}
}

// Steps returns the names of the steps, in their order.
func (pl *Pipeline) Steps() []string {
	names := make([]string, len(pl.steps))
	for i, step := range pl.steps {
		names[i] = step.Name
	}
	return names
}

// InsertBefore adds a step in front of a named one. Like the built-in steps from shield
// to drain, it does not run when the primary is preserved or the target is gone.
func (pl *Pipeline) InsertBefore(name string, step Step) error {
	names := pl.Steps()
	switch position := slices.Index(names, name); {
	case position < 0:
		return fmt.Errorf("no step is named %q; there are %q", name, names)
	case step.Name == "" || step.Run == nil:
		return errors.New("a step needs a name and a Run function")
	case slices.Contains(names, step.Name):
		return fmt.Errorf("a step is already named %q", step.Name)
	default:
		pl.steps = slices.Insert(pl.steps, position, step)
		return nil
	}
}

// Progress is what a pass achieved. The plan's status has the details.
type Progress struct {
	// Finished means that the Canary is released and the plan is gone, or that the plan of a kept Canary is Done.
	Finished bool
	// Stale means that the pass stopped because something had changed since it was read.
	Stale bool
	// RetryAfter is when to make the next pass at the latest.
	RetryAfter time.Duration
}

// Run makes one pass. Canary must be the plan's, and be deleted or have the hand-back annotation. It is nil if it has vanished.
// Both objects are updated in place; read them afresh for each pass. A step's error is
// reported on the plan and retried, so an error here means that not even that was possible.
func (pl *Pipeline) Run(ctx context.Context, canary *flaggerv1.Canary, plan *v1alpha1.RevertPlan) (Progress, error) {
	if canary != nil && (canary.UID != plan.Spec.CanaryUID || !kube.Deleting(canary) && !policy.Of(canary).HandsBackAlive(plan)) {
		return Progress{}, fmt.Errorf("%s is not being deleted or handed back, or is not the Canary of this plan", kube.Describe(canary))
	}
	pass := &Pass{
		Canary: canary, Plan: plan, Client: pl.loader.Client,
		options: pl.options, justMoved: pl.justMoved, ledger: ledger.Open(pl.loader.Client, pl.options.Recorder, canary, plan),
	}
	progress, err := pass.run(ctx, pl.loader, pl.steps)
	if kube.Stale(err) {
		return Progress{Stale: true, RetryAfter: backoff(0)}, nil
	}
	return progress, err
}
