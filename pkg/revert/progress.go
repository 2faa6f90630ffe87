package revert

import (
	"context"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/canary-revert/revert/internal/ledger"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

const (
	minBackoff = 200 * time.Millisecond
	maxBackoff = 30 * time.Second
	jitter     = 0.2
)

// backoff is the delay after a wait that has lasted so long. Waiting as long again doubles each
// delay, and needs no counter that a restart would lose or a watch event would advance.
func backoff(waited time.Duration) time.Duration {
	return wait.Jitter(min(max(waited, minBackoff), maxBackoff), jitter)
}

// waited is how long a step has been unfinished.
func (p *Pass) waited(step string) time.Duration {
	since, found := p.Plan.Status.Waits[step]
	if !found {
		return 0
	}
	return p.now().Sub(since.Time)
}

func (p *Pass) overdue(step string) bool { return p.waited(step) >= p.policy.Timeout }

// stopAt ends a pass at an unfinished step: it stores why, and says when to come back.
func (p *Pass) stopAt(ctx context.Context, step string, result Result) (Progress, error) {
	p.trackWait(step, result)

	phase, message := v1alpha1.PhaseReverting, result.message
	switch {
	case result.state == blocked:
		phase = v1alpha1.PhaseBlocked
	case result.state == waiting && p.overdue(step):
		phase = v1alpha1.PhaseBlocked
		message = fmt.Sprintf("%s. This has outlasted the timeout of %s: fix it, or set %s to preserve or release",
			message, p.policy.Timeout, v1alpha1.OnTimeoutAnnotation)
	}

	before := p.Plan.Status
	p.setStatus(phase, step, result.reason, message)
	if err := p.ledger.Save(ctx); err != nil {
		return Progress{}, err
	}
	switch {
	case before.Phase == phase && before.Step == step && before.Reason == result.reason:
	case phase == v1alpha1.PhaseBlocked:
		p.ledger.Warn(ctx, result.reason, "Blocked at step %s: %s", step, message)
	default:
		p.ledger.Tell(ctx, result.reason, "Waiting at step %s: %s", step, message)
	}
	return Progress{RetryAfter: p.retryAfter(step, result)}, nil
}

func (p *Pass) trackWait(step string, result Result) {
	status := &p.Plan.Status
	// A later step's wait ends when an earlier one takes over, or it would be overdue on its
	// return. A passing API error, or a step that was given up, does not take over.
	if result.reason != v1alpha1.ReasonRetrying && p.timedOut == "" {
		maps.DeleteFunc(status.Waits, func(name string, _ metav1.Time) bool { return name != step || result.state == pausing })
	}
	if _, tracked := status.Waits[step]; !tracked && result.state != pausing {
		if status.Waits == nil {
			status.Waits = map[string]metav1.Time{}
		}
		status.Waits[step] = metav1.NewTime(p.now())
	}
}

func (p *Pass) retryAfter(step string, result Result) time.Duration {
	if !result.recheck.IsZero() {
		return max(result.recheck.Sub(p.now()), time.Millisecond)
	}
	delay := backoff(p.waited(step))
	if left := p.policy.Timeout - p.waited(step); left > 0 {
		return min(delay, left)
	}
	return delay
}

func (p *Pass) setStatus(phase v1alpha1.Phase, step string, reason v1alpha1.Reason, message string) {
	status := &p.Plan.Status
	status.Phase, status.Step, status.Reason, status.Message = phase, step, reason, ledger.Printable(message)

	for condition, during := range map[string]v1alpha1.Phase{
		v1alpha1.ConditionReconciling: v1alpha1.PhaseReverting,
		v1alpha1.ConditionStalled:     v1alpha1.PhaseBlocked,
	} {
		if phase != during {
			meta.RemoveStatusCondition(&status.Conditions, condition)
			continue
		}
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: condition, Status: metav1.ConditionTrue, Reason: string(reason), Message: status.Message,
			LastTransitionTime: metav1.NewTime(p.now()),
		})
	}
}

// givesUp applies on-timeout to a step that is not finished, and reports whether that changed the outcome.
func (p *Pass) givesUp(step string, result Result) bool {
	if result.state == pausing || step == StepRelease || !p.overdue(step) {
		return false
	}
	switch {
	case p.policy.OnTimeout == policy.Release:
		p.outcome = v1alpha1.OutcomeReleased
	// Routes that revert cannot find would be collected, which preserves nothing.
	case p.policy.OnTimeout == policy.Preserve && p.app.Unsupported == "":
		p.outcome = v1alpha1.OutcomePreserved
	default:
		return false
	}
	p.timedOut = step + ": " + result.message
	return true
}

// overrides reports whether to go on past an unfinished step, because an outage was accepted.
func (p *Pass) overrides(step string, result Result) bool {
	return p.outcome == v1alpha1.OutcomeReleased && step != StepRelease && result.state != pausing
}
