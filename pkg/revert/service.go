package revert

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/router"
)

// restoreService points the apex at the target, and keeps it from being collected.
func restoreService(ctx context.Context, p *Pass) (Result, error) {
	// A run that is still going could stop the target just after it gets the traffic.
	if result, err := p.awaitFlagger(ctx); err != nil || !result.finished() {
		return result, err
	}
	if p.app.Apex == nil || p.app.Pods.Label == "" {
		return Skipped("there is no Service of Flagger's to restore"), nil
	}
	return Done(), p.pointApexAtTarget(ctx)
}

func (p *Pass) pointApexAtTarget(ctx context.Context) error {
	app, apex := p.app, p.app.Apex

	// Without a trace of Flagger, the Service is as the user last wrote it.
	var original *router.Routing
	if app.Pods.NamesPrimary(apex.Spec.Selector) || app.Marked(apex) {
		original = app.ServiceOriginal()
	}
	selector, pinned := app.Pods.TargetSelectorFor(apex, original)
	p.Plan.Status.Pinned = p.Plan.Status.Pinned || pinned

	restore := func(apex *corev1.Service) {
		apex.Spec.Selector = selector
		if original != nil {
			apex.Spec.Ports = router.MergePorts(apex.Spec.Ports, original.Ports)
		}
		app.Unmark(apex)
		app.Keep(apex)
	}
	changed, err := moveTraffic(ctx, p, apex, restore)

	// Another Service may have taken a node port since Flagger freed it. A new number is better than no port.
	if apierrors.IsInvalid(err) && original != nil && slices.ContainsFunc(original.Ports, func(port corev1.ServicePort) bool { return port.NodePort != 0 }) {
		refusal := err
		for i := range original.Ports {
			original.Ports[i].NodePort = 0
		}
		if changed, err = moveTraffic(ctx, p, apex, restore); changed {
			p.ledger.Warn(ctx, v1alpha1.ReasonNodePortLost, "The restored ports did not get their former node ports: %v", refusal)
		}
	}
	if changed {
		p.ledger.Tell(ctx, v1alpha1.ReasonServiceRestored, "%s selects the target", kube.Describe(apex))
	}
	return err
}

// unpinApex takes back the label that kept the primary's pods out of the apex, once they are all stopping.
func (p *Pass) unpinApex(ctx context.Context) (Result, error) {
	apex, pods := p.app.Apex, p.app.Pods
	if !p.Plan.Status.Pinned || apex == nil || len(apex.Spec.Selector) < 2 || apex.Spec.Selector[pods.Label] != pods.Value {
		return Done(), nil
	}
	if primary := p.app.Primary; primary != nil && !p.app.Owns(primary.Object()) {
		return Done(), nil // This primary stays, so the label must too.
	}

	var primaryPods corev1.PodList
	if err := p.app.Live.List(ctx, &primaryPods, client.InNamespace(p.Plan.Namespace), client.MatchingLabels(pods.PrimarySelector())); err != nil {
		return Result{}, fmt.Errorf("list the primary's pods: %w", err)
	}
	if !p.options.DryRun && slices.ContainsFunc(primaryPods.Items, func(pod corev1.Pod) bool { return !kube.Deleting(&pod) }) {
		return Waiting(v1alpha1.ReasonPrimaryStopping, "the Service's own selector matches the primary's pods, which have not stopped yet"), nil
	}
	_, err := kube.Patch(ctx, p.Client, apex, func() { delete(apex.Spec.Selector, pods.Label) })
	return Done(), err
}
