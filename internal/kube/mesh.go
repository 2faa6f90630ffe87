package kube

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// inMeshCluster reports whether Flagger, given --kubeconfig-service-mesh, writes obj's kind there.
// Built-in kinds such as Ingress stay with the application, as do those that are no mesh's.
func inMeshCluster(obj runtime.Object) bool {
	group := KindOf(obj).Group
	return !knownKinds.IsGroupRegistered(group) && !slices.Contains(localGroups, group)
}

var localGroups = []string{"keda.sh", "serving.knative.dev", "autoscaling.k8s.io", "monitoring.coreos.com", "networking.gke.io", "route.openshift.io"}

// either sends each request to the cluster that holds that kind of object.
type either[T any] struct{ local, mesh T }

func (e either[T]) pick(obj runtime.Object) T {
	if inMeshCluster(obj) {
		return e.mesh
	}
	return e.local
}

type eitherReader struct{ either[client.Reader] }

// ReadEither returns one reader for an application's cluster and its mesh's.
func ReadEither(local, mesh client.Reader) client.Reader {
	return eitherReader{either[client.Reader]{local, mesh}}
}

func (r eitherReader) Get(ctx context.Context, key client.ObjectKey, obj client.Object, options ...client.GetOption) error {
	return r.pick(obj).Get(ctx, key, obj, options...)
}

func (r eitherReader) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	return r.pick(list).List(ctx, list, options...)
}

// eitherClient covers the verbs that revert uses on routes. The rest go to the application's cluster.
type eitherClient struct {
	client.Client
	either[client.Client]
}

// UseEither returns one client for an application's cluster and its mesh's.
func UseEither(local, mesh client.Client) client.Client {
	return eitherClient{local, either[client.Client]{local, mesh}}
}

func (c eitherClient) Get(ctx context.Context, key client.ObjectKey, obj client.Object, options ...client.GetOption) error {
	return c.pick(obj).Get(ctx, key, obj, options...)
}

func (c eitherClient) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	return c.pick(list).List(ctx, list, options...)
}

func (c eitherClient) Create(ctx context.Context, obj client.Object, options ...client.CreateOption) error {
	return c.pick(obj).Create(ctx, obj, options...)
}

func (c eitherClient) Patch(ctx context.Context, obj client.Object, patch client.Patch, options ...client.PatchOption) error {
	return c.pick(obj).Patch(ctx, obj, patch, options...)
}

func (c eitherClient) Delete(ctx context.Context, obj client.Object, options ...client.DeleteOption) error {
	return c.pick(obj).Delete(ctx, obj, options...)
}
