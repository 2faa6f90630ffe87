package revert

import (
	"context"
	"fmt"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/workload"
)

// diagnoseAfter spares the API server lists of pods while targets simply start, which takes long in a large wave.
const diagnoseAfter = 2 * time.Minute

// startTarget gives the target the surviving revision and the size in one write, so that no other revision starts.
func startTarget(ctx context.Context, p *Pass) (Result, error) {
	choice, err := p.choose(ctx)
	if err != nil {
		return Result{}, err
	}
	if choice.block != nil {
		return *choice.block, nil
	}

	target, template := p.app.Target, p.app.Target.Template()
	if choice.template != nil {
		// Proxies take a moment to follow the shield, and the new template stops the pods that they still use.
		if shielded := p.Plan.Status.ShieldedAt; shielded != nil && target.ReadyPods() > 0 && !p.options.DryRun {
			if end := shielded.Add(p.policy.Drain); p.now().Before(end) {
				return Pausing(v1alpha1.ReasonDraining, fmt.Sprintf("letting the unpromoted revision's requests finish for %s", p.policy.Drain), end), nil
			}
		}
		template = choice.template
		if err := p.prepareRestoration(ctx, choice); err != nil {
			return Result{}, err
		}
	} else if restoration := p.Plan.Status.Restoration; restoration != nil && restoration.Restored != workload.Fingerprint(template) {
		// The user's own template survives after all.
		restoration.SetAside, restoration.Cloned = nil, nil
	}

	changed, err := kube.Patch(ctx, p.Client, target.Object(), func() { target.Start(template, p.size) })
	if !changed {
		return Done(), err
	}
	p.app.DescribePods()
	if choice.template != nil {
		p.warnSetAside(ctx)
	}
	p.ledger.Tell(ctx, v1alpha1.ReasonTargetStarted, "Starting %s beside the primary", p.app.TargetRef())
	return Done(), nil
}

func (p *Pass) warnSetAside(ctx context.Context) {
	if setAside := p.Plan.Status.Restoration.SetAside; len(setAside) > 0 {
		p.ledger.Warn(ctx, v1alpha1.ReasonRevisionSetAside, "Gave %s the last promoted revision. Set aside: %s", p.app.TargetRef(), strings.Join(setAside, ", "))
	}
}

// prepareRestoration records that the target's template is about to be replaced, and makes the clones that the new one mounts.
func (p *Pass) prepareRestoration(ctx context.Context, choice *choice) error {
	target, previous := p.app.Target, p.Plan.Status.Restoration
	restoration := &v1alpha1.Restoration{
		Found:      workload.Fingerprint(target.Template()),
		Restored:   workload.Fingerprint(choice.template),
		Generation: target.Object().GetGeneration(),
		Undone:     p.timesUndone(),
		SetAside:   choice.setAside,
	}
	// Replacing a template of our own, after a late promotion, sets aside nothing of the user's.
	if previous != nil && previous.Restored == restoration.Found {
		restoration.Found, restoration.SetAside = previous.Found, previous.SetAside
	}
	if restoration.Found == restoration.Restored {
		restoration.SetAside = nil
	}
	for _, clone := range choice.clones {
		restoration.Cloned = append(restoration.Cloned, kube.Describe(clone))
	}
	p.Plan.Status.Restoration = restoration
	if err := p.ledger.Save(ctx); err != nil {
		return err
	}

	for _, clone := range choice.clones {
		if err := kube.Create(ctx, p.Client, clone); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	return nil
}

// awaitTarget waits until the target can carry the primary's load.
func awaitTarget(ctx context.Context, p *Pass) (Result, error) {
	target := p.app.Target
	if target.Available(p.size, p.app.Primary) {
		if listed, err := p.targetIsListed(ctx); listed || err != nil {
			return Done(), err
		}
	}
	message := fmt.Sprintf("%s is not yet rolled out and available with %d pods", p.app.TargetRef(), p.size)
	if p.waited(StepReady) >= min(diagnoseAfter, p.policy.Timeout) {
		cause, err := workload.Diagnose(ctx, p.app.Live, target)
		if err != nil {
			return Result{}, err
		}
		if cause != "" {
			message += ": " + cause
		}
	}
	return Waiting(v1alpha1.ReasonTargetNotReady, message), nil
}

// targetIsListed asks the EndpointSlices of Flagger's two Services for a second opinion. A workload's status
// may still count the pods that Flagger has just stopped, and a DaemonSet's does so for their whole grace period.
func (p *Pass) targetIsListed(ctx context.Context) (bool, error) {
	app := p.app
	if app.CanaryService == nil || !app.Pods.SelectsTarget(app.CanaryService.Spec.Selector) {
		return true, nil
	}
	target, err := kube.ReadyPods(ctx, p.Client, p.Plan.Namespace, app.App().Canary)
	if err != nil {
		return false, err
	}
	primary, err := kube.ReadyPods(ctx, p.Client, p.Plan.Namespace, app.App().Primary)
	return target.Len() >= min(primary.Len(), int(app.Target.ReadyPods())), err
}
