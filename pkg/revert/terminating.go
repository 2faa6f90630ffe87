package revert

import (
	"context"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// lastPhase is Flagger's phase before Terminating.
func (p *Pass) lastPhase() flaggerv1.CanaryPhase { return flaggerv1.CanaryPhase(p.lastStatus().Phase) }

func (p *Pass) lastStatus() v1alpha1.CanaryStatus {
	return ptr.Deref(p.Plan.Status.Canary, v1alpha1.CanaryStatus{Promoted: true})
}

// markTerminating shows the hand-back in kubectl get canaries. A run that was still going may undo it, so every pass checks.
func markTerminating(ctx context.Context, p *Pass) (Result, error) {
	if p.Canary == nil {
		return Skipped("the Canary is gone"), nil
	}
	if p.Canary.Status.Phase == flaggerv1.CanaryPhaseTerminating {
		return Done(), nil
	}
	// The phase that is about to be erased must be in the plan first.
	if !ptr.Equal(p.ledger.Stored().Canary, p.Plan.Status.Canary) {
		if err := p.ledger.Save(ctx); err != nil {
			return Result{}, err
		}
	}
	if _, err := kube.PatchStatus(ctx, p.Client, p.Canary, func() {
		p.Canary.Status.Phase = flaggerv1.CanaryPhaseTerminating
		p.Canary.Status.LastTransitionTime = metav1.NewTime(p.now())
	}); err != nil {
		return Result{}, err
	}
	p.ledger.Tell(ctx, v1alpha1.ReasonTerminating, "Releasing %s from the Canary", p.app.TargetRef())
	return Done(), nil
}
