package revert

import (
	"context"
	"fmt"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/scaler"
)

// holdScaler settles the size, and keeps the target's autoscaler from going below it.
func holdScaler(ctx context.Context, p *Pass) (Result, error) {
	status := &p.Plan.Status
	// The primary shrinks once it loses traffic, which says nothing about the load.
	if p.app.Primary != nil {
		status.PrimaryPeak = max(status.PrimaryPeak, p.app.Primary.Size())
	}
	p.size = max(status.PrimaryPeak, 1)

	s, err := p.app.Scaler(ctx)
	if s == nil {
		return Skipped("the target has no autoscaler"), err
	}
	p.size = max(p.size, s.Minimum(status.Hold))
	if maximum, field := s.Maximum(); maximum < p.size {
		if p.outcome != v1alpha1.OutcomeReleased {
			return Blocked(v1alpha1.ReasonAutoscalerTooSmall, fmt.Sprintf(
				"the primary runs %d pods, but %s of %s is %d. Raise it to %[1]d", p.size, field, kube.Describe(s.Object()), maximum)), nil
		}
		p.size = maximum
	}

	// An autoscaler starts whatever template it finds.
	if choice, err := p.choose(ctx); err != nil || !choice.keepsTarget() {
		return Skipped("the target does not have the surviving revision yet"), err
	}

	if s.Keeps(p.size) {
		return Done(), nil
	}
	status.Hold = scaler.Plan(s, status.Hold, p.size)
	if err := p.ledger.Save(ctx); err != nil {
		return Result{}, err
	}
	if _, err := kube.Patch(ctx, p.Client, s.Object(), func() { scaler.Hold(s, p.size) }); err != nil {
		return Result{}, err
	}
	p.ledger.Tell(ctx, v1alpha1.ReasonAutoscalerHeld, "Holding %s at %d pods", kube.Describe(s.Object()), p.size)
	return Done(), nil
}
