package footprint

import (
	"context"
	"maps"
	"strings"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/router"
	"github.com/canary-revert/revert/pkg/scaler"
	"github.com/canary-revert/revert/pkg/workload"
)

func (f *Footprint) loadWorkloads(ctx context.Context) error {
	if f.target.Name == "" {
		return nil
	}
	if workload.New(f.target.Kind) == nil {
		return f.loadDirect(ctx)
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

func (f *Footprint) loadDirect(ctx context.Context) error {
	switch {
	case f.target.Kind == workload.KnativeService.Kind && f.target.APIVersion == workload.KnativeService.GroupVersion().String():
		// Services of these names are Knative's.
		f.Apex, f.PrimaryService, f.CanaryService = nil, nil, nil
		service := kube.Unstructured(workload.KnativeService)
		found, err := f.find(ctx, f.target.Name, service, true)
		if found {
			f.Direct = workload.NewKnative(service)
		}
		return err
	case f.target.Kind != serviceKind:
		f.Unsupported, f.unknownKind = "a target of kind "+f.target.Kind, true
	case f.target.Name != f.apexName:
		// Flagger names its clones after the target, but routes to Services named after the apex.
		f.Unsupported, f.unknownKind = "a Service target under another spec.service.name", true
	case f.Apex != nil:
		f.Direct = workload.NewService(f.Apex, f.PrimaryService)
	}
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
