package revert

import (
	"context"
	"fmt"

	"k8s.io/utils/ptr"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// This file holds the steps for a target without pods of its own: a Service or a Knative Service.

type stepFunc = func(context.Context, *Pass) (Result, error)

// byTarget picks a step's form by the kind of target.
func byTarget(withPods, direct stepFunc) stepFunc {
	return func(ctx context.Context, p *Pass) (Result, error) {
		if p.app.Direct != nil {
			return direct(ctx, p)
		}
		return withPods(ctx, p)
	}
}

func skipScaler(context.Context, *Pass) (Result, error) {
	return Skipped("the target has no pods to scale"), nil
}

// setsAside names what a direct target must give up to serve the surviving revision.
func (p *Pass) setsAside() []string {
	if p.policy.Revision == policy.Latest {
		return nil
	}
	return p.app.Direct.Unpromoted()
}

func shieldDirect(ctx context.Context, p *Pass) (Result, error) {
	if len(p.setsAside()) == 0 {
		return Skipped("the target is fit for traffic"), nil
	}
	return Done(), p.shieldRoutes(ctx)
}

func restoreDirect(ctx context.Context, p *Pass) (Result, error) {
	target, setAside, status := p.app.Direct, p.setsAside(), &p.Plan.Status
	if lostPrimary := p.app.Apex != nil && p.app.PrimaryService == nil; lostPrimary && p.rejected() && p.policy.Revision != policy.Latest && status.Restoration == nil {
		return *p.noSafeRevision("the primary is gone").block, nil
	}
	if len(setAside) == 0 || !kube.Changes(target.Object(), target.Restore) {
		if p.policy.Revision == policy.Latest && len(target.Unpromoted()) > 0 {
			status.Restoration = nil
		}
		return Done(), nil
	}

	// These kinds have no generation to tell by, so each earlier write counts as undone.
	restoration := ptr.Deref(status.Restoration, v1alpha1.Restoration{})
	if p.policy.Revision == policy.Auto && p.outcome != v1alpha1.OutcomeReleased && len(target.Fields()) > 0 {
		if manager, err := p.wouldUndo(ctx, restoration.Undone, target.Fields()...); err != nil || manager != "" {
			return p.managedBy(manager, setAside), err
		}
	}

	restoration.SetAside = setAside
	status.Restoration = &restoration
	if _, err := moveTraffic(ctx, p, target.Object(), target.Restore); err != nil {
		return Result{}, err
	}
	status.Restoration.Undone++
	p.warnSetAside(ctx)
	return Done(), p.ledger.Save(ctx)
}

func awaitDirect(ctx context.Context, p *Pass) (Result, error) {
	why, err := p.app.Direct.Pending(ctx, p.Client, len(p.setsAside()) == 0)
	if why == "" {
		return Done(), err
	}
	return Waiting(v1alpha1.ReasonTargetNotReady, fmt.Sprintf("%s is not ready: %s", p.app.TargetRef(), why)), err
}

func adoptDirect(ctx context.Context, p *Pass) (Result, error) {
	if result, err := p.awaitFlagger(ctx); err != nil || !result.finished() || len(p.setsAside()) > 0 {
		return result, err
	}
	changed, err := moveTraffic(ctx, p, p.app.Direct.Object(), p.app.Direct.Adopt)
	if changed {
		p.ledger.Tell(ctx, v1alpha1.ReasonServiceRestored, "%s sends everything to its latest revision", p.app.TargetRef())
	}
	return Done(), err
}
