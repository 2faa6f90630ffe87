// Package footprint finds what Flagger has made of one application, and decides how much of it a plan may touch.
// The guard and the pipeline both work on a Footprint.
package footprint

import (
	"context"
	"fmt"
	"maps"
	"strings"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	corev1 "k8s.io/api/core/v1"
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

// Loader reads footprints.
type Loader struct {
	// Client may read from a cache. Live never does, and is the only way to Secrets, ConfigMaps and pods.
	Client client.Client
	Live   client.Reader

	Providers mesh.Registry
	// These three repeat Flagger's flags.
	DefaultProvider string
	SelectorLabels  []string
	TrackConfigs    bool
}

// Footprint is one look at an application. Whatever is missing, or being deleted, is nil.
type Footprint struct {
	Loader
	// Canary is nil once it has vanished.
	Canary *flaggerv1.Canary
	Plan   *v1alpha1.RevertPlan

	Target, Primary                     workload.Workload
	Apex, PrimaryService, CanaryService *corev1.Service
	// Pods is zero when neither copy is left.
	Pods router.Pods

	ProviderName string
	Provider     mesh.Provider
	Routes       []*unstructured.Unstructured

	// Unsupported names what this version cannot hand back, or is "".
	Unsupported string

	target        v1alpha1.Reference
	apexName      string
	primaryScaler client.Object
	decisive      []read
}

// read remembers a lookup. Object is nil if nothing was found; otherwise writes keep it current.
type read struct {
	into   client.Object
	name   string
	object client.Object
}

// Load looks at the application of plan. Canary is nil if it has vanished.
func (l Loader) Load(ctx context.Context, canary *flaggerv1.Canary, plan *v1alpha1.RevertPlan) (*Footprint, error) {
	f := &Footprint{Loader: l, Canary: canary, Plan: plan, target: plan.Spec.Target, apexName: plan.Spec.Service}
	stages := []func(context.Context) error{f.loadServices, f.loadWorkloads, f.loadPrimaryScaler, f.loadRoutes}
	if canary == nil {
		stages = append([]func(context.Context) error{f.deriveNames}, stages...)
	} else {
		f.decisive = append(f.decisive, read{canary, canary.Name, canary})
	}
	for _, load := range stages {
		if err := load(ctx); err != nil {
			return nil, err
		}
	}
	return f, nil
}

// TargetRef names the target, whether or not it exists.
func (f *Footprint) TargetRef() v1alpha1.Reference { return f.target }

// TargetGone reports whether there is nothing to hand back to. A target that this version cannot read is not gone.
func (f *Footprint) TargetGone() bool {
	return f.Target == nil && (f.target.Name == "" || workload.New(f.target.Kind) != nil)
}

// PrimaryServes reports whether the primary has a ready pod.
func (f *Footprint) PrimaryServes() bool { return f.Primary != nil && f.Primary.ReadyPods() > 0 }

// Confirm checks with the API server that the Canary, both workloads, the apex and the routes are as they were read.
func (f *Footprint) Confirm(ctx context.Context) error {
	for _, read := range f.decisive {
		kind := kube.KindOf(read.into)
		current, err := kube.Find(ctx, f.Live, f.Plan.Namespace, read.name, kube.Metadata(kind))
		if err != nil {
			return err
		}
		var was, is string
		if read.object != nil {
			was = read.object.GetResourceVersion()
		}
		if current != nil {
			is = current.ResourceVersion
		}
		if was != is {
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
		f.decisive = append(f.decisive, read{obj, name, found})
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

func (f *Footprint) loadWorkloads(ctx context.Context) error {
	if f.target.Name == "" {
		return nil
	}
	if workload.New(f.target.Kind) == nil {
		f.Unsupported = "targets of kind " + f.target.Kind
		return nil
	}
	for suffix, field := range map[string]*workload.Workload{"": &f.Target, workload.PrimarySuffix: &f.Primary} {
		w := workload.New(f.target.Kind)
		found, err := f.find(ctx, f.target.Name+suffix, w.Object(), true)
		if err != nil {
			return err
		}
		if found {
			*field = w
		}
	}
	f.DescribePods()
	return nil
}

func (f *Footprint) loadPrimaryScaler(ctx context.Context) error {
	ref := f.Plan.Spec.Autoscaler
	if ref == nil || scaler.New(ref.Kind) == nil {
		return nil
	}
	obj := scaler.New(ref.Kind).Object()
	found, err := f.find(ctx, ref.Name+workload.PrimarySuffix, obj, false)
	if found {
		f.primaryScaler = obj
	}
	return err
}

// DescribePods fills Pods. Call it again after changing the target's template.
func (f *Footprint) DescribePods() {
	pods := router.Pods{}
	pods.Label, pods.Value = f.selectorLabel()
	if pods.Label == "" {
		return
	}
	pods.TargetSelector = map[string]string{pods.Label: pods.Value}
	pods.Target = maps.Clone(pods.TargetSelector)
	if f.Primary != nil {
		pods.Primary = f.Primary.Template().Labels
		// With the target gone, its pods would have looked like the primary's.
		maps.Copy(pods.Target, pods.Primary)
		pods.Target[pods.Label] = pods.Value
	}
	if f.Target != nil {
		maps.Copy(pods.TargetSelector, f.Target.Selector().MatchLabels)
		pods.Target = f.Target.Template().Labels
	}
	f.Pods = pods
}

// selectorLabel finds the label by which Flagger tells the copies apart. What Flagger made shows it for
// certain; --selector-labels, which may not match Flagger's, decides only when nothing is left of that.
func (f *Footprint) selectorLabel() (key, value string) {
	var made []map[string]string
	if f.Primary != nil {
		made = append(made, f.Primary.Selector().MatchLabels)
	}
	if f.PrimaryService != nil {
		made = append(made, f.PrimaryService.Spec.Selector)
	}
	for _, selector := range made {
		for key, value := range selector {
			if value, renamed := strings.CutSuffix(value, workload.PrimarySuffix); renamed && len(selector) == 1 {
				return key, value
			}
		}
	}
	if f.Target != nil {
		for _, key := range f.SelectorLabels {
			if value, found := f.Target.Selector().MatchLabels[key]; found {
				return key, value
			}
		}
	}
	return "", ""
}
