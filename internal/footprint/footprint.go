// Package footprint finds what Flagger has made of one application, and decides how much of it a plan may touch.
// The guard and the pipeline both work on a Footprint.
package footprint

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/mesh"
	"github.com/canary-revert/revert/pkg/router"
	"github.com/canary-revert/revert/pkg/scaler"
	"github.com/canary-revert/revert/pkg/workload"
)

// CanarySuffix ends the name of the Service with which Flagger reaches the target.
const CanarySuffix = "-canary"

const serviceKind = "Service"

// Loader reads footprints.
type Loader struct {
	// Client may read from a cache. Live never does, and is the only way to Secrets, ConfigMaps and pods.
	Client client.Client
	Live   client.Reader

	Providers mesh.Registry
	// These repeat Flagger's flags.
	IngressAnnotationsPrefix string
	DefaultProvider          string
	SelectorLabels           []string
	TrackConfigs             bool

	// separateMesh is true if routes are in another cluster. Flagger then gives none of them an owner.
	separateMesh bool
}

// WithMesh returns a loader that finds routes in another cluster. Live may be nil if the client has no cache.
func (l Loader) WithMesh(mesh client.Client, live client.Reader) Loader {
	if mesh != nil {
		l.Client, l.Live, l.separateMesh = kube.UseEither(l.Client, mesh), kube.ReadEither(l.Live, cmp.Or[client.Reader](live, mesh)), true
	}
	return l
}

// Footprint is one look at an application. Whatever is missing, or being deleted, is nil.
type Footprint struct {
	Loader
	// Canary is nil once it has vanished.
	Canary *flaggerv1.Canary
	Plan   *v1alpha1.RevertPlan

	// Target and Primary are set for a target with pods, and Direct for any other.
	Target, Primary                     workload.Workload
	Direct                              workload.Direct
	Apex, PrimaryService, CanaryService *corev1.Service
	// Pods is zero when neither copy is left.
	Pods router.Pods

	ProviderName string
	Provider     mesh.Provider
	Routes       []*unstructured.Unstructured

	// Unsupported names what revert cannot hand back, or is "".
	Unsupported string

	target        v1alpha1.Reference
	apexName      string
	primaryScaler client.Object
	decisive      []read
	unknownKind   bool
}

// read remembers a lookup. Writes keep its object current.
type read struct {
	name   string
	object client.Object
	// version is the resourceVersion that was found, and confirmed whether the API server has since agreed.
	version   string
	confirmed bool
}

// Load looks at the application of plan. Canary is nil if it has vanished.
// If only the routes are forbidden, it returns the rest beside the error.
func (l Loader) Load(ctx context.Context, canary *flaggerv1.Canary, plan *v1alpha1.RevertPlan) (*Footprint, error) {
	f := &Footprint{Loader: l, Canary: canary, Plan: plan, target: plan.Spec.Target, apexName: plan.Spec.Service}
	stages := []func(context.Context) error{f.loadServices, f.loadWorkloads, f.loadPrimaryScaler}
	if canary == nil {
		stages = append([]func(context.Context) error{f.deriveNames}, stages...)
	} else {
		f.decisive = append(f.decisive, read{name: canary.Name, object: canary, version: canary.ResourceVersion})
	}
	for _, load := range stages {
		if err := load(ctx); err != nil {
			return nil, err
		}
	}
	err := f.loadRoutes(ctx)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	return f, err
}

// TargetRef names the target, whether or not it exists.
func (f *Footprint) TargetRef() v1alpha1.Reference { return f.target }

// TargetObject returns the target of any kind, or nil.
func (f *Footprint) TargetObject() client.Object {
	switch {
	case f.Target != nil:
		return f.Target.Object()
	case f.Direct != nil:
		return f.Direct.Object()
	default:
		return nil
	}
}

// TargetGone reports whether there is nothing to hand back to. A target that revert cannot read is not gone.
func (f *Footprint) TargetGone() bool { return f.TargetObject() == nil && !f.unknownKind }

// PrimaryServes reports whether the primary has a ready pod.
func (f *Footprint) PrimaryServes() bool { return f.Primary != nil && f.Primary.ReadyPods() > 0 }

// Confirm checks with the API server, once, that the Canary, both workloads, the apex and the routes are as they
// were read. A write checks its own object's version, so those that were written, or are about to be, cost no request.
func (f *Footprint) Confirm(ctx context.Context, aboutToWrite ...client.Object) error {
	for i := range f.decisive {
		read := &f.decisive[i]
		if read.confirmed || read.object.GetResourceVersion() != read.version || slices.Contains(aboutToWrite, read.object) {
			continue
		}
		kind := kube.KindOf(read.object)
		current := kube.Metadata(kind)
		if _, err := kube.Find(ctx, f.Live, f.Plan.Namespace, read.name, current); err != nil {
			return err
		}
		if read.confirmed = current.ResourceVersion == read.version; !read.confirmed {
			return fmt.Errorf("%s/%s: %w", kind.Kind, read.name, kube.ErrStale)
		}
	}
	return nil
}

// Scaler returns the target's autoscaler, or nil.
func (f *Footprint) Scaler(ctx context.Context) (scaler.Scaler, error) {
	var named []v1alpha1.Reference
	if hold := f.Plan.Status.Hold; hold != nil {
		named = append(named, hold.Autoscaler)
	}
	if ref := f.Plan.Spec.Autoscaler; ref != nil {
		named = append(named, *ref)
	}
	return scaler.Find(ctx, f.Client, f.Plan.Namespace, f.target, named...)
}

// find reads an object into obj, and reports whether it exists and is staying.
func (f *Footprint) find(ctx context.Context, name string, obj client.Object, decisive bool) (bool, error) {
	if name == "" {
		return false, nil
	}
	found, err := kube.Find(ctx, f.Client, f.Plan.Namespace, name, obj)
	if decisive {
		f.decisive = append(f.decisive, read{name: name, object: obj, version: obj.GetResourceVersion()})
	}
	return found != nil && !kube.Deleting(found), err
}

func (f *Footprint) loadServices(ctx context.Context) error {
	if f.apexName == "" {
		return nil
	}
	for suffix, field := range map[string]**corev1.Service{"": &f.Apex, workload.PrimarySuffix: &f.PrimaryService, CanarySuffix: &f.CanaryService} {
		service := &corev1.Service{}
		found, err := f.find(ctx, f.apexName+suffix, service, suffix == "")
		if err != nil {
			return err
		}
		if found {
			*field = service
		}
	}
	return nil
}
