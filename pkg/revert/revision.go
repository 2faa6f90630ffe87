package revert

import (
	"context"
	"fmt"
	"slices"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/workload"
)

// choice is the answer to which revision survives. The zero value keeps the target's own.
type choice struct {
	// template replaces the target's, once clones exist. SetAside names what that displaces.
	template *corev1.PodTemplateSpec
	clones   []client.Object
	setAside []string
	// block is set when only the user can choose.
	block *Result
}

func (c *choice) keepsTarget() bool { return c.template == nil && c.block == nil }

func refuse(reason v1alpha1.Reason, format string, args ...any) *choice {
	return &choice{block: new(Blocked(reason, fmt.Sprintf(format, args...)))}
}

// choose decides which revision survives, once in a pass. It writes nothing.
func (p *Pass) choose(ctx context.Context) (*choice, error) {
	if p.choice == nil {
		choice, err := p.decide(ctx)
		if err != nil {
			return nil, err
		}
		p.choice = choice
	}
	return p.choice, nil
}

func (p *Pass) decide(ctx context.Context) (*choice, error) {
	app, current := p.app, p.app.Target.Template()
	if p.policy.Revision == policy.Latest || !p.everPromoted() {
		return &choice{}, nil
	}
	if app.Primary == nil {
		if restored := p.Plan.Status.Restoration; !p.rejected() || restored != nil && restored.Restored == workload.Fingerprint(current) {
			return &choice{}, nil
		}
		return p.noSafeRevision("the primary is gone"), nil
	}

	promoted, err := p.promotedRevision(ctx)
	if err != nil {
		return nil, err
	}
	if equality.Semantic.DeepEqual(promoted.template, current) {
		return &choice{}, nil
	}

	// Releasing accepts an outage, but still ships no release.
	if p.outcome == v1alpha1.OutcomeReleased {
		return promoted, nil
	}
	if !app.PrimaryServes() && p.rejected() {
		return p.noSafeRevision("no primary pod is ready"), nil
	}
	if p.policy.Revision == policy.Promoted {
		return promoted, nil
	}
	if i := slices.IndexFunc(promoted.clones, func(clone client.Object) bool { return kube.KindOf(clone).Kind == workload.Secret }); i >= 0 {
		return refuse(v1alpha1.ReasonSecretChanged,
			"Secret/%s differs from its promoted copy, perhaps after a rotation. Set %s=latest to run the target as it is, or =promoted to mount a clone of the copy",
			promoted.clones[i].GetAnnotations()[clonedFrom], v1alpha1.RevisionAnnotation), nil
	}
	if manager, err := p.wouldUndo(ctx, p.timesUndone(), "template"); err != nil || manager != "" {
		return &choice{block: new(p.managedBy(manager, promoted.setAside))}, err
	}
	return promoted, nil
}

// promotedRevision returns what the primary runs, in the target's terms.
func (p *Pass) promotedRevision(ctx context.Context) (*choice, error) {
	primary, target := p.app.Primary, p.app.Target
	newest, err := p.invert(ctx, primary.Template())
	if err != nil {
		return nil, err
	}
	fallback, err := workload.Fallback(ctx, p.app.Live, primary, p.now())
	if err != nil {
		return nil, err
	}
	if fallback == nil && !p.promotionFailed() {
		return newest, nil
	}

	// The primary's own rollout is stuck. A target that passed its analysis, or has all traffic, is the healthy copy.
	passed := equality.Semantic.DeepEqual(newest.template, target.Template()) || p.promotionFailed()
	if passed && target.ReadyPods() > 0 && !target.Mixed() {
		return &choice{template: target.Template()}, nil
	}
	if fallback == nil {
		return newest, nil
	}
	return p.invert(ctx, fallback)
}

// everPromoted also believes the apex, since a Canary restored from a backup has no status.
func (p *Pass) everPromoted() bool {
	return p.lastStatus().Promoted || p.Plan.Status.Restoration != nil ||
		p.app.Apex != nil && p.app.Pods.NamesPrimary(p.app.Apex.Spec.Selector)
}

// promotionFailed is Flagger's sign that the primary did not come up, and the target was given all traffic.
func (p *Pass) promotionFailed() bool {
	return p.lastPhase() == flaggerv1.CanaryPhaseFailed && p.lastStatus().Weight == 100
}

func (p *Pass) rejected() bool {
	return p.lastPhase() == flaggerv1.CanaryPhaseFailed && !p.promotionFailed()
}

func (p *Pass) noSafeRevision(why string) *choice {
	return refuse(v1alpha1.ReasonNoSafeRevision,
		"Flagger rejected the revision of %s, and %s. Repair the primary, or put a good revision in the target and set %s=latest",
		p.app.TargetRef(), why, v1alpha1.RevisionAnnotation)
}
