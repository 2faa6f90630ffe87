package steps

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/decide"
	"github.com/canary-revert/revert/internal/flagger"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/lifecycle/pass"
	"github.com/canary-revert/revert/internal/originals"
	"github.com/canary-revert/revert/internal/router"
	"github.com/canary-revert/revert/internal/routing"
	"github.com/canary-revert/revert/internal/snapshot"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// selectTarget is the aim of the write that moves the apex.
const selectTarget = "select the target"

// RestoreApex points the apex at the target, and keeps it from being collected.
func RestoreApex(ctx context.Context, p *pass.Pass) error {
	app, apex, pods := p.App, p.App.Apex, p.App.Pods()
	if apex == nil || pods.Label == "" {
		return nil
	}

	original := UsersApex(app)
	selector := selectorFor(p, original)
	changed, err := RewriteApex(ctx, p, selectTarget, original, func() {
		apex.Spec.Selector = selector
		originals.Unmark(app, apex)
		app.Owners().GiveToUser(apex)
	})
	if changed {
		p.Record.Tell(ctx, v1alpha1.ReasonServiceRestored, "%s selects the target", kube.Describe(apex))
	}
	return err
}

// BorrowApex returns the edit that gives the apex another selector than the user's. Flux would put that back, and the target may be about to stop.
func BorrowApex(app *snapshot.Snapshot, selector map[string]string) func() {
	return func() {
		if !maps.Equal(app.Apex.Spec.Selector, selector) {
			flagger.Mark(app.Apex)
		}
		app.Apex.Spec.Selector = selector
	}
}

// UsersApex returns the apex's original, or nil. Without a trace of Flagger, the Service is as the user last wrote it.
func UsersApex(app *snapshot.Snapshot) *router.Routing {
	if app.ApexBorrowed() || originals.Marked(app, app.Apex) {
		return originals.OfApex(app)
	}
	return nil
}

// RewriteApex makes an edit to the apex, and with it restores the ports of original, which may be nil.
func RewriteApex(ctx context.Context, p *pass.Pass, aim string, original *router.Routing, edit func()) (changed bool, err error) {
	apex := p.App.Apex
	restore := func() {
		switch {
		case original == nil:
		// No endpoints follow these ports, so nothing is lost by changing them.
		case apex.Spec.Type == corev1.ServiceTypeExternalName:
			apex.Spec.Ports = slices.Clone(original.Ports)
		default:
			apex.Spec.Ports = router.MergePorts(apex.Spec.Ports, original.Ports, p.App.Templates()...)
			router.RestoreTargetPorts(apex.Spec.Ports, original.Ports, p.App.Templates()...)
		}
		inheritFromPrimary(p)
		edit()
	}
	changed, err = p.InsistOn(ctx, apex, aim, p.MoveTraffic, restore)

	// Another Service may have taken a node port since Flagger freed it. A new number is better than no port.
	if apierrors.IsInvalid(err) && original != nil && slices.ContainsFunc(original.Ports, func(port corev1.ServicePort) bool { return port.NodePort != 0 }) {
		refusal := err
		for i := range original.Ports {
			original.Ports[i].NodePort = 0
		}
		if changed, err = p.InsistOn(ctx, apex, aim, p.MoveTraffic, restore); changed {
			p.Record.Warn(ctx, v1alpha1.ReasonNodePortLost, "The restored ports did not get their former node ports: %v", refusal)
		}
	}
	return changed, err
}

// selectorFor returns the apex's selector for the target, and notes if that has a label more than the user's. Original may be nil.
func selectorFor(p *pass.Pass, original *router.Routing) map[string]string {
	app := p.App
	if app.Apex.Spec.Type == corev1.ServiceTypeExternalName && app.ApexOnPrimary() {
		return ptr.Deref(original, router.Routing{}).Selector
	}
	apex := *app.Apex
	// The selector of both copies would pass for one that the user has pointed elsewhere.
	if app.ApexOnBoth() {
		apex.Spec.Selector = app.Pods().PrimarySelector()
	}
	selector, extra := app.Pods().TargetSelectorFor(&apex, original)
	if original == nil && app.ApexBorrowed() {
		selector, _ = decide.Narrow(selector, app.Pods().Target, p.Checked.Around.Strangers)
	}
	if extra {
		noteExtraLabel(p)
	}
	return selector
}

func noteExtraLabel(p *pass.Pass) {
	switch status := p.Status(); {
	case hasExtraLabel(p):
	case isMainApex(p):
		status.ExtraLabel = true
	default:
		status.OtherExtraLabels = append(status.OtherExtraLabels, p.App.Apex.Name)
	}
}

func isMainApex(p *pass.Pass) bool { return p.App.Spec.Service == p.App.Plan.Spec.Service }

// hasExtraLabel reports whether the apex has a label that only keeps the primary's pods out.
func hasExtraLabel(p *pass.Pass) bool {
	return p.Status().ExtraLabel && isMainApex(p) || slices.Contains(p.Status().OtherExtraLabels, p.App.Spec.Service)
}

// inheritFromPrimary edits the apex to offer what the primary's Service and the surviving revision do.
func inheritFromPrimary(p *pass.Pass) {
	app, apex := p.App, p.App.Apex
	if routing.UsesPrimaryService(app) && !app.TargetGone() {
		router.InheritSettings(apex, app.PrimaryService)
	}
	// Flagger discovers ports in the target's template, so a revision that was set aside may have taken one away.
	if app.ApexBorrowed() && app.Canary != nil && app.Canary.Spec.Service.PortDiscovery && app.Target != nil && p.Status().Restoration != nil {
		discovered := router.Discovered(router.PortOf(&app.Canary.Spec.Service), app.Target.Template())
		apex.Spec.Ports = router.MergePorts(apex.Spec.Ports, slices.Concat(apex.Spec.Ports, discovered[1:]))
	}
}

// ReturnPortNames comes after the drain, when the EndpointSlices list the restored ports.
func ReturnPortNames(ctx context.Context, p *pass.Pass) error {
	app := p.App
	if !p.TargetServes() || !app.ApexOnTarget() {
		return nil
	}
	if original := originals.OfApex(app); original != nil {
		return p.Edit(ctx, app.Apex, func() { router.ReturnNames(app.Apex.Spec.Ports, original.Ports) })
	}
	return nil
}

// RestoreExtraLabel keeps the primary's pods out of the apex after the receipt. A server-side apply puts the user's own selector back.
func RestoreExtraLabel(ctx context.Context, p *pass.Pass) error {
	app, apex, pods := p.App, p.App.Apex, p.App.Pods()
	// A plan that was lost has no note of the label, and a selector may have been widened since the move.
	needed := hasExtraLabel(p) || app.PrimaryServes() && app.Target != nil && app.Target.ReadyPods() > 0
	if !needed || !app.ApexTooBroad() {
		return nil
	}
	noteExtraLabel(p)
	managers, _ := p.Reader.Managers(ctx, apex) // They only name the writer.
	p.Status().DrainAgain = true
	if _, err := p.MoveTraffic(ctx, apex, func() { apex.Spec.Selector[pods.Label] = pods.Value }); err != nil {
		return err
	}
	p.Record.Warn(ctx, v1alpha1.ReasonMended, "Field manager %q had %s select the primary's pods too. It is put right", decide.LastWriter(managers, "selector"), kube.Describe(apex))
	return dropClaims(ctx, p, apex)
}

// dropExtraLabel takes back the label that kept the primary's pods out of the apex, once they are all stopping.
func dropExtraLabel(ctx context.Context, p *pass.Pass) error {
	app, apex, pods := p.App, p.App.Apex, p.App.Pods()
	if !hasExtraLabel(p) || apex == nil || len(apex.Spec.Selector) < 2 || apex.Spec.Selector[pods.Label] != pods.Value {
		return nil
	}
	if app.Primary != nil && !app.Owners().Own(app.Primary.Object()) {
		return nil // This primary stays, so the label must too.
	}

	var primaryPods corev1.PodList
	if err := p.Reader.Live.List(ctx, &primaryPods, client.InNamespace(app.Plan.Namespace), client.MatchingLabels(pods.PrimarySelector())); err != nil {
		return fmt.Errorf("list the primary's pods: %w", err)
	}
	if slices.ContainsFunc(primaryPods.Items, func(pod corev1.Pod) bool { return !kube.Deleting(&pod) }) {
		if err := p.Halt(v1alpha1.ReasonPrimaryStopping, "the Service's own selector matches the primary's pods, which have not stopped yet"); err != nil {
			return err
		}
	}
	if err := p.Edit(ctx, apex, func() { delete(apex.Spec.Selector, pods.Label) }); err != nil {
		return err
	}
	return dropClaims(ctx, p, apex)
}

// RememberSelector comes before an apex is taken from the target. Its selector may be the only word on what the user wants.
func RememberSelector(ctx context.Context, p *pass.Pass) error {
	if p.App.ApexOnTarget() && originals.OfApex(p.App) == nil && !hasExtraLabel(p) {
		return RefreshOriginals(ctx, p)
	}
	return nil
}

// RefreshOriginals stores the user's Service and routes as they are now, before they are overwritten.
func RefreshOriginals(ctx context.Context, p *pass.Pass) error {
	plan := p.App.Plan
	known, _ := originals.ToStore(p.App)
	refresh := func() { plan.Spec.Originals = known }
	if !kube.Changes(plan, refresh) {
		return nil
	}
	if err := p.Reader.Confirm(ctx, p.App); err != nil {
		return err
	}
	return p.Record.Edit(ctx, refresh)
}
