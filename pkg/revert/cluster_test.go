package revert_test

import (
	"context"
	"fmt"
	"strings"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/mesh"
)

var web = client.ObjectKey{Namespace: "shop", Name: "web"}

// Nothing runs in a fake cluster, so the target is ready and has its endpoints from the start.
const application = `
apiVersion: flagger.app/v1beta1
kind: Canary
metadata: {name: web, uid: canary}
spec: {targetRef: {kind: Deployment, name: web}, service: {port: 80}}
status: {phase: Succeeded, lastPromotedSpec: abc}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec: {replicas: 1, selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}}}
status: {replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web-primary, ownerReferences: [{apiVersion: flagger.app/v1beta1, kind: Canary, name: web, uid: canary}]}
spec: {replicas: 1, selector: {matchLabels: {app: web-primary}}, template: {metadata: {labels: {app: web-primary}}}}
status: {replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web-primary}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: web, labels: {kubernetes.io/service-name: web}}
endpoints: [{targetRef: {uid: pod}}]
---
apiVersion: example.com/v1
kind: Tunnel
metadata: {name: web}
spec: {backend: web-primary}`

func clusterWithACanary() client.Client {
	builder := fake.NewClientBuilder().WithScheme(kube.NewScheme()).
		WithStatusSubresource(&flaggerv1.Canary{}, &v1alpha1.RevertPlan{}).
		WithInterceptorFuncs(interceptor.Funcs{
			Create: func(ctx context.Context, c client.WithWatch, obj client.Object, options ...client.CreateOption) error {
				obj.SetUID("created")
				return c.Create(ctx, obj, options...)
			},
		})
	for manifest := range strings.SplitSeq(application, "---") {
		obj := &unstructured.Unstructured{}
		check(yaml.Unmarshal([]byte(manifest), obj))
		obj.SetNamespace(web.Namespace)
		builder.WithObjects(obj)
	}
	return builder.Build()
}

// clusterWithADeletedCanary has one that only the finalizer holds: it has no plan, and nothing is anchored.
func clusterWithADeletedCanary() client.Client {
	ctx, cluster, canary := context.Background(), clusterWithACanary(), &flaggerv1.Canary{}
	check(cluster.Get(ctx, web, canary))
	canary.Finalizers = []string{v1alpha1.Finalizer}
	check(cluster.Update(ctx, canary))
	check(cluster.Delete(ctx, canary))
	return cluster
}

// printEvents prints the Canary's events that have one reason.
type printEvents struct {
	record.EventRecorder
	reason string
}

func (p printEvents) AnnotatedEventf(about runtime.Object, _ map[string]string, _, reason, format string, args ...any) {
	if _, isCanary := about.(*flaggerv1.Canary); isCanary && reason == p.reason {
		fmt.Printf("Event: "+format+"\n", args...)
	}
}

func tunnelBackend(cluster client.Client) string {
	tunnel := kube.Unstructured(tunnels{}.Objects(mesh.App{})[0].Kind)
	check(cluster.Get(context.Background(), web, tunnel))
	return tunnels{}.Backends(mesh.App{}, tunnel)[0]
}
