package revert

import (
	"context"
	"fmt"
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

const (
	minBackoff = 200 * time.Millisecond
	maxBackoff = 30 * time.Second
	jitter     = 0.2

	endpointsGrace = 10 * time.Second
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
	// Endpoints usually follow within moments, and wake the next pass. Only a longer wait is worth a write.
	if _, recent := p.justMoved.Get(p.Plan.UID); recent && result.reason == v1alpha1.ReasonEndpointsNotMoved && p.Plan.Status.Phase == v1alpha1.PhaseReverting {
		return Progress{RetryAfter: endpointsGrace}, p.ledger.Record(ctx)
	}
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

	before := p.ledger.Stored()
	p.ledger.Report(p.now(), phase, step, result.reason, message)
	if err := p.ledger.Save(ctx); err != nil {
		return Progress{}, err
	}
	p.stopwatch.report()
	switch {
	case before.Phase == phase && before.Step == step && before.Reason == result.reason:
	case phase == v1alpha1.PhaseBlocked:
		p.ledger.Warn(ctx, result.reason, "Blocked at step %s: %s", step, message)
	case result.reason == v1alpha1.ReasonTargetNotReady && before.Phase == v1alpha1.PhaseGuarded: // TargetStarted has just said so.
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

// givesUp applies on-timeout to a step that is not finished, and reports whether that changed the outcome.
func (p *Pass) givesUp(step string, result Result) bool {
	// Nobody waits for a kept Canary to go, so there is nothing to gain by giving up.
	if p.keepsCanary() || result.state == pausing || step == StepRelease || !p.overdue(step) {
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
