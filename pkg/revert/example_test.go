package revert_test

import (
	"context"
	"fmt"
	"log"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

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

// This pipeline knows one more provider, and warms a cache before the target gets any traffic.
func Example() {
	ctx, cluster, canary := context.Background(), clusterWithADeletedCanary(), &flaggerv1.Canary{}

	options := revert.DefaultOptions()
	options.Drain = 0
	options.MeshProvider = "tunnels"
	options.Providers["tunnels"] = tunnels{}
	pipeline := revert.New(cluster, options)

	warm := false
	check(pipeline.InsertBefore(revert.StepService, revert.Step{
		Name: "warm-cache",
		Run: func(_ context.Context, pass *revert.Pass) (revert.Result, error) {
			if !warm {
				warm = true
				return revert.Waiting("CacheCold", "warming "+pass.Target().Object().GetName()), nil
			}
			return revert.Done(), nil
		},
	}))

	check(cluster.Get(ctx, web, canary))
	plan := revert.NewPlan(canary)
	check(cluster.Create(ctx, plan))
	for finished := false; !finished; {
		// A real caller waits for progress.RetryAfter, and then reads both objects again.
		progress, err := pipeline.Run(ctx, canary, plan)
		check(err)
		finished = progress.Finished
		fmt.Printf("%s at %s: %s; the tunnel leads to %s\n", plan.Status.Phase, plan.Status.Step, plan.Status.Message, tunnelBackend(cluster))
	}
	// Output:
	// Reverting at warm-cache: warming web; the tunnel leads to web-primary
	// Done at release: Deployment/web is handed back; the tunnel leads to web
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
