package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
)

// read remembers a lookup. Writes keep its object current.
type read struct {
	name   string
	object client.Object
	// version is the resourceVersion that was found, and confirmed whether the API server has since agreed.
	version   string
	confirmed bool
}

// dependOn has Confirm check an object that was read by a name, or that there is still none.
func (s *Snapshot) dependOn(name string, obj client.Object) {
	*s.decisive = append(*s.decisive, read{name: name, object: obj, version: obj.GetResourceVersion()})
}

// Confirm checks with the API server, once, that the Canary, both workloads, the apex and the routes are as they
// were read. A write checks its own object's version, so those that were written, or are about to be, cost no request.
func (r Reader) Confirm(ctx context.Context, s *Snapshot, aboutToWrite ...client.Object) error {
	for i := range *s.decisive {
		read := &(*s.decisive)[i]
		if read.confirmed || read.object.GetResourceVersion() != read.version || slices.Contains(aboutToWrite, read.object) {
			continue
		}
		if err := r.confirm(ctx, kube.KindOf(read.object), client.ObjectKey{Namespace: s.Plan.Namespace, Name: read.name}, read.version); err != nil {
			return err
		}
		read.confirmed = true
	}
	return nil
}

// confirm checks that the API server has a version of an object, or none if that is "".
func (r Reader) confirm(ctx context.Context, kind schema.GroupVersionKind, key client.ObjectKey, version string) error {
	current := kube.Metadata(kind)
	if _, err := kube.Find(ctx, r.Live, key.Namespace, key.Name, current); err != nil || current.ResourceVersion == version {
		return err
	}
	return fmt.Errorf("%s/%s: %w", kind.Kind, key.Name, kube.ErrStale)
}

// ConfirmPlan is for a write that follows from the plan's progress, and stores none.
func (r Reader) ConfirmPlan(ctx context.Context, s *Snapshot) error {
	return r.confirm(ctx, kube.KindOf(s.Plan), client.ObjectKeyFromObject(s.Plan), s.Plan.ResourceVersion)
}

// Trust has Confirm take an object as it was read.
func (s *Snapshot) Trust(obj client.Object) {
	*s.decisive = slices.DeleteFunc(*s.decisive, func(read read) bool { return read.object == obj })
}

// ConfirmCanary checks with the API server that the Canary of a name is the one that was read, or is gone if that is nil.
func (r Reader) ConfirmCanary(ctx context.Context, key client.ObjectKey, read *flaggerv1.Canary) error {
	read = cmp.Or(read, &flaggerv1.Canary{})
	return r.confirm(ctx, kube.KindOf(read), key, read.ResourceVersion)
}

func (r Reader) confirmVanished(ctx context.Context, s *Snapshot) error {
	return r.ConfirmCanary(ctx, client.ObjectKeyFromObject(s.Plan), s.Namesake)
}

// Forget takes a route that has just been deleted out of a snapshot.
func (Reader) Forget(s *Snapshot, route *unstructured.Unstructured) {
	s.Routes = slices.DeleteFunc(slices.Clone(s.Routes), func(other *unstructured.Unstructured) bool { return other == route })
	s.Trust(route)
}
