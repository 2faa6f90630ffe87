package revert

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/canary-revert/revert/internal/footprint"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/ledger"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/workload"
)

// Pass is one run over the steps, and what they share.
type Pass struct {
	// Canary is nil if it has vanished.
	Canary *flaggerv1.Canary
	// Plan holds the progress. Changes to its status are stored at the end of the pass.
	Plan   *v1alpha1.RevertPlan
	Client client.Client

	options   Options
	ledger    *ledger.Ledger
	app       *footprint.Footprint
	policy    policy.Policy
	justMoved *cache.Expiring
	stopwatch stopwatch

	// outcome is where this pass is heading. Timing out changes it on the way.
	outcome  v1alpha1.Outcome
	timedOut string
	choice   *choice
	size     int32
}

// Target returns the user's workload. It is nil if that is gone, or is a Service or a Knative Service.
func (p *Pass) Target() workload.Workload { return p.app.Target }

// Primary returns Flagger's copy of it, or nil.
func (p *Pass) Primary() workload.Workload { return p.app.Primary }

func (p *Pass) now() time.Time { return p.options.Clock.Now() }

// keepsCanary reports whether this is a hand-back by annotation, after which the Canary and its primary stay.
func (p *Pass) keepsCanary() bool { return p.Canary != nil && !kube.Deleting(p.Canary) }

func (p *Pass) run(ctx context.Context, loader footprint.Loader, steps []Step) (Progress, error) {
	p.stopwatch = startStopwatch(p.options, p.Plan.Status, steps)
	if err := guarded(ctx, func() error { return p.begin(ctx, loader) }); err != nil {
		if kube.Stale(err) {
			return Progress{}, err
		}
		return p.stopAt(ctx, cmp.Or(p.Plan.Status.Step, StepFence), p.resultOf(err))
	}

	for _, step := range steps {
		if !p.includes(step.Name) {
			continue
		}
		result, err := p.attempt(ctx, step)
		if err != nil {
			return Progress{}, err
		}
		if !result.finished() && p.outcome == v1alpha1.OutcomeHandedBack && p.givesUp(step.Name, result) {
			if p.outcome == v1alpha1.OutcomePreserved {
				continue
			}
			// Run it again to the new rules, so that it does what it safely can.
			p.choice = nil
			if result, err = p.attempt(ctx, step); err != nil {
				return Progress{}, err
			}
		}
		if !result.finished() && !p.overrides(step.Name, result) {
			return p.stopAt(ctx, step.Name, result)
		}
		if p.timedOut == "" {
			delete(p.Plan.Status.Waits, step.Name)
		}
		p.stopwatch.lap(step.Name)
	}
	p.stopwatch.finish(p.outcome, p.Plan.Status.StartedAt)
	return Progress{Finished: true}, nil
}

// begin reads the application and the annotations, and decides where the pass is heading.
func (p *Pass) begin(ctx context.Context, loader footprint.Loader) (err error) {
	status := &p.Plan.Status
	p.policy = policy.For(p.Canary, p.Plan, nil, p.options.Drain)
	if status.StartedAt == nil {
		if status.StartedAt = new(metav1.NewTime(p.now())); p.Canary != nil && kube.Deleting(p.Canary) {
			status.StartedAt = p.Canary.DeletionTimestamp.DeepCopy()
		}
	}

	// From here on the plan may be all that keeps the primary, so deleting it must not take effect.
	if !kube.Deleting(p.Plan) && status.Receipt == nil {
		if err := p.ledger.Edit(ctx, func() { controllerutil.AddFinalizer(p.Plan, v1alpha1.Finalizer) }); err != nil {
			return err
		}
	}
	if p.app, err = loader.Load(ctx, p.Canary, p.Plan); err != nil {
		return err
	}
	p.policy = policy.For(p.Canary, p.Plan, p.app.TargetObject(), p.options.Drain)
	if p.Canary != nil && controllerutil.ContainsFinalizer(p.Canary, metav1.FinalizerOrphanDependents) {
		status.Orphaned = true
	}
	preserve := (p.policy.KeepsPrimary() || status.Orphaned) && p.app.Unsupported == "" && !p.keepsCanary()

	p.recallKept()
	if status.Receipt != nil && p.releaseStands() {
		if p.outcome = status.Receipt.Outcome; status.Receipt.Kept && preserve {
			p.outcome = v1alpha1.OutcomePreserved
		}
		return nil
	}
	status.Receipt = nil
	status.Warnings = slices.Concat(p.policy.Warnings, p.app.Warnings())

	namespace, err := kube.Find(ctx, p.Client, "", p.Plan.Namespace, &corev1.Namespace{})
	switch {
	case err != nil:
		return err
	case namespace != nil && kube.Deleting(namespace):
		p.outcome = v1alpha1.OutcomeTargetGone
	case preserve:
		p.outcome = v1alpha1.OutcomePreserved
	case p.app.TargetGone():
		p.outcome = v1alpha1.OutcomeTargetGone
	default:
		p.outcome = v1alpha1.OutcomeHandedBack
	}
	return nil
}

// includes reports whether a step belongs in a pass with this outcome.
func (p *Pass) includes(step string) bool {
	switch {
	case step == StepRelease:
		return true
	case p.Plan.Status.Receipt != nil:
		return step == StepFence && p.Plan.Status.Receipt.Kept
	case step == StepFence:
		return true
	// Flagger needs its own phase if it gets a kept Canary back.
	case step == StepTerminating:
		return !p.keepsCanary()
	case p.outcome == v1alpha1.OutcomeReleased:
		return step != StepDrain && p.app.TargetObject() != nil
	default:
		return p.outcome == v1alpha1.OutcomeHandedBack
	}
}

// attempt runs a step and turns its error into a result. Only an error that calls for a fresh look is returned.
func (p *Pass) attempt(ctx context.Context, step Step) (Result, error) {
	p.ledger.Step = step.Name
	var result Result
	err := guarded(ctx, func() (err error) {
		result, err = step.Run(ctx, p)
		return err
	})
	if kube.Stale(err) {
		return Result{}, err
	}
	if err != nil {
		result = p.resultOf(err)
	}
	log.FromContext(ctx).V(1).Info("Ran a step", "step", step.Name, "result", cmp.Or(result.state, "done"), "why", result.message)
	if p.options.DryRun && err == nil && result.state != blocked {
		return Done(), nil
	}
	return result, nil
}

// guarded turns a panic into an error, so that it blocks one plan and shows there.
func guarded(ctx context.Context, run func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error, please report it: %v", cause)
			log.FromContext(ctx).Error(err, "Observed a panic", "stack", string(debug.Stack()))
		}
	}()
	return run()
}

func (p *Pass) resultOf(err error) Result {
	if !kube.Transient(err) {
		return Blocked(v1alpha1.ReasonStepFailed, err.Error())
	}
	result := Waiting(v1alpha1.ReasonRetrying, err.Error())
	if seconds, told := apierrors.SuggestsClientDelay(err); told {
		result.recheck = p.now().Add(time.Duration(seconds) * time.Second)
	}
	return result
}
