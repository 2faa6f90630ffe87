package revert

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// shield does the suspended Flagger's job: while the target is unfit for traffic, the primary gets all of it.
func shield(ctx context.Context, p *Pass) (Result, error) {
	if p.app.Unsupported != "" {
		return Blocked(v1alpha1.ReasonUnsupported, fmt.Sprintf(
			"revert cannot hand back %s, and the primary goes on serving. Move the traffic yourself, and set %s=release",
			p.app.Unsupported, v1alpha1.OnTimeoutAnnotation)), nil
	}
	return byTarget(shieldWorkload, shieldDirect)(ctx, p)
}

func shieldWorkload(ctx context.Context, p *Pass) (Result, error) {
	app := p.app
	if !app.PrimaryServes() {
		return Skipped("no primary pod is ready"), nil
	}
	// An error in choosing leaves the target unproven. The step that needs the choice reports it.
	choice, err := p.choose(ctx)
	if err == nil && choice.keepsTarget() && !app.Target.Mixed() && app.Target.ReadyPods() > 0 {
		return Skipped("the target is fit for traffic"), nil
	}
	// A passing error is no reason to move traffic away from a target that has it.
	if kube.Transient(err) && app.Target.ReadyPods() > 0 {
		return Result{}, err
	}

	if err := p.shieldApex(ctx); err != nil {
		return Result{}, err
	}
	return Done(), p.shieldRoutes(ctx)
}

func (p *Pass) shieldRoutes(ctx context.Context) error {
	for _, route := range p.app.Routes {
		if err := divert(ctx, p, route, func(route *unstructured.Unstructured) { p.app.Provider.Shield(p.app.App(), route) }); err != nil {
			return err
		}
	}
	return nil
}

func (p *Pass) shieldApex(ctx context.Context) error {
	app := p.app
	if app.Apex == nil || app.Pods.NamesPrimary(app.Apex.Spec.Selector) || app.Pods.Foreign(app.Apex.Spec.Selector) {
		return nil
	}
	// The selector about to be overwritten may be the only word on what the user wants.
	if app.ServiceOriginal() == nil && !p.Plan.Status.Pinned {
		if err := p.ledger.Edit(ctx, func() { p.Plan.Spec.Originals, _ = app.Originals() }); err != nil {
			return err
		}
	}
	return divert(ctx, p, app.Apex, func(apex *corev1.Service) { apex.Spec.Selector = app.Pods.PrimarySelector() })
}

// divert takes traffic from the target, if edit changes obj, and notes when.
func divert[T client.Object](ctx context.Context, p *Pass, obj T, edit func(T)) error {
	if !kube.Changes(obj, edit) {
		return nil
	}
	p.Plan.Status.ShieldedAt = new(metav1.NewMicroTime(p.now()))
	if _, err := moveTraffic(ctx, p, obj, edit); err != nil {
		return err
	}
	p.ledger.Tell(ctx, v1alpha1.ReasonShielded, "%s sends everything to the primary until the target is fit", kube.Describe(obj))
	return nil
}
