package footprint

import (
	"context"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/workload"
)

// deriveNames finds the target and the apex of a plan whose Canary is gone. Whoever can edit
// the plan can put any name in its spec, so the names come from the objects anchored to it.
func (f *Footprint) deriveNames(ctx context.Context) error {
	claimed := f.Plan.Spec
	f.target, f.apexName = v1alpha1.Reference{}, ""

	var canarySelector map[string]string
	err := f.eachAnchored(ctx, func(obj client.Object) {
		base, isPrimary := strings.CutSuffix(obj.GetName(), workload.PrimarySuffix)
		service, isService := obj.(*corev1.Service)
		// Renaming leaves an older copy behind. The spec may choose among what is anchored.
		switch {
		case !isService && isPrimary && (f.target.Name == "" || f.target.Name != claimed.Target.Name):
			f.target = kube.ReferenceTo(obj)
			f.target.Name = base
		case isService && isPrimary && (f.apexName == "" || f.apexName != claimed.Service):
			f.apexName = base
		case isService && obj.GetName() == claimed.Service+CanarySuffix:
			f.apexName, canarySelector = claimed.Service, service.Spec.Selector
		}
	})
	if err != nil {
		return err
	}

	// Without a primary, the anchored Service that selects the target's pods still vouches for it.
	if target := workload.New(claimed.Target.Kind); f.target.Name == "" && target != nil && len(canarySelector) > 0 {
		found, err := f.find(ctx, claimed.Target.Name, target.Object(), false)
		if err != nil {
			return err
		}
		if found && labels.SelectorFromValidatedSet(canarySelector).Matches(labels.Set(target.Template().Labels)) {
			f.target = claimed.Target
		}
	}
	// The primary of a Service target is one of the Services.
	if f.target.Name == "" && claimed.Target.Kind == serviceKind && f.apexName != "" {
		f.target = v1alpha1.Reference{APIVersion: "v1", Kind: serviceKind, Name: f.apexName}
	}
	if f.apexName == "" {
		f.apexName = f.target.Name
	}
	return nil
}

func (f *Footprint) eachAnchored(ctx context.Context, visit func(client.Object)) error {
	for _, list := range []client.ObjectList{&appsv1.DeploymentList{}, &appsv1.DaemonSetList{}, &corev1.ServiceList{}} {
		if err := f.Client.List(ctx, list, client.InNamespace(f.Plan.Namespace), client.UnsafeDisableDeepCopy); err != nil {
			return fmt.Errorf("look for anchored objects: %w", err)
		}
		if err := meta.EachListItem(list, func(item runtime.Object) error {
			if obj := item.(client.Object); hasOwner(obj, f.Plan.UID) {
				visit(obj)
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}
