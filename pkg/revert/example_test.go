package revert_test

import (
	"context"
	"fmt"
	"log"
	"sync"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/mesh"
	"github.com/canary-revert/revert/pkg/revert"
)

// tunnels is a provider whose one object, a Tunnel, names a Service in spec.backend.
type tunnels struct{}

func (tunnels) Objects(app mesh.App) []mesh.Ref {
	return []mesh.Ref{{Kind: schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Tunnel"}, Name: app.Apex}}
}

func (tunnels) Backends(_ mesh.App, tunnel *unstructured.Unstructured) []string {
	backend, _, _ := unstructured.NestedString(tunnel.Object, "spec", "backend")
	return []string{backend}
}

func (t tunnels) Shield(app mesh.App, tunnel *unstructured.Unstructured) {
	if t.Backends(app, tunnel)[0] == app.Canary {
		_ = unstructured.SetNestedField(tunnel.Object, app.Primary, "spec", "backend")
	}
}

func (tunnels) Revert(app mesh.App, routes []mesh.Route) (changes []mesh.Change) {
	for _, route := range routes {
		_ = unstructured.SetNestedField(route.Object.Object, app.Apex, "spec", "backend")
		changes = append(changes, mesh.Change{Action: mesh.Keep, Object: route.Object})
	}
	return changes
}

// warmCache returns a step that waits one pass for each application. A real one would ask the cache.
func warmCache() revert.Step {
	var begun sync.Map
	return revert.Step{Name: "warm-cache", Run: func(ctx context.Context, pass *revert.Pass) (revert.Result, error) {
		service := pass.Service()
		if service == nil {
			return revert.Skipped("there is no Service"), nil
		}
		if _, warm := begun.LoadOrStore(pass.Plan.UID, true); warm {
			return revert.Done(), nil
		}
		for _, route := range pass.Routes() {
			pass.Event(ctx, corev1.EventTypeNormal, "Warming", fmt.Sprintf("Warming Service/%s for its %s", service.Name, route.GetKind()))
		}
		return revert.Waiting("CacheCold", "warming "+service.Name), nil
	}}
}

// This pipeline knows one more provider, and warms a cache before the target gets any traffic.
func Example() {
	ctx, cluster, canary := context.Background(), clusterWithACanary(), &flaggerv1.Canary{}

	options := revert.DefaultOptions()
	options.Drain = 0
	options.Recorder = printEvents{reason: "Warming"}
	options.MeshProvider = "tunnels"
	options.Providers["tunnels"] = tunnels{}
	pipeline := revert.New(cluster, options)
	check(pipeline.InsertBefore(revert.StepService, warmCache()))

	// While the Canary lives, guard it whenever it or one of its objects changes.
	// Without that, a deletion in the foreground would take the primary along.
	for finished := false; !finished; {
		check(cluster.Get(ctx, web, canary))
		progress, err := pipeline.Guard(ctx, canary)
		check(err)
		finished = progress.Finished
	}

	check(cluster.Delete(ctx, canary))

	// Once it is deleted, make passes. A real caller waits for progress.RetryAfter between them.
	for finished := false; !finished; {
		canary, plan := &flaggerv1.Canary{}, &v1alpha1.RevertPlan{}
		check(cluster.Get(ctx, web, plan))
		if err := cluster.Get(ctx, web, canary); apierrors.IsNotFound(err) {
			canary = nil // The plan can finish alone.
		} else {
			check(err)
		}
		progress, err := pipeline.Run(ctx, canary, plan)
		check(err)
		finished = progress.Finished
		fmt.Printf("%s at %s: %s; the tunnel leads to %s\n", plan.Status.Phase, plan.Status.Step, plan.Status.Message, tunnelBackend(cluster))
	}
	// Output:
	// Event: Warming Service/web for its Tunnel
	// Reverting at warm-cache: warming web; the tunnel leads to web-primary
	// Done at release: Deployment/web is handed back; the tunnel leads to web
}

// This program runs the whole controller, with the same provider and the same step.
func ExampleAddToManager() {
	ctx := signals.SetupSignalHandler()
	mgr, err := manager.New(config.GetConfigOrDie(), manager.Options{})
	check(err)

	options := revert.DefaultOptions()
	options.Providers["tunnels"] = tunnels{}
	check(revert.AddToManager(ctx, mgr, revert.ControllerOptions{
		Options: options,
		Extend:  func(pipeline *revert.Pipeline) error { return pipeline.InsertBefore(revert.StepService, warmCache()) },
	}))
	check(mgr.Start(ctx))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
