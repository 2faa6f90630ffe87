// Package inspect finds the applications that a command is about, and tells where each stands and what would resolve its block.
// It writes nothing.
package inspect

import (
	"context"
	"slices"
	"strings"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/cli"
	"github.com/canary-revert/revert/internal/decide"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/lifecycle/engine"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/internal/reasons"
	"github.com/canary-revert/revert/internal/snapshot"
	"github.com/canary-revert/revert/internal/workload"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// Cluster is what a command is connected to. It is safe for concurrent use.
type Cluster struct {
	Client  client.Client
	Options engine.Options
	Engine  *engine.Engine
	// Program is how the user invokes revert, and Flags are those that aim a command at this cluster. Suggested commands use both.
	Program string
	Flags   []string

	leases leaseCache
}

// Application is a name, with the Canary and the plan that have it. Either may be nil.
type Application struct {
	Key    client.ObjectKey
	Canary *flaggerv1.Canary
	Plan   *v1alpha1.RevertPlan
	// Receipt is that of a hand-back whose plan is gone, and Target the workload that has it.
	Receipt *v1alpha1.Receipt
	Target  v1alpha1.Reference
}

// Lives reports whether there is a Canary that is not deleted.
func (a Application) Lives() bool { return a.Canary != nil && !kube.Deleting(a.Canary) }

// Gone reports whether there is neither a Canary nor a plan.
func (a Application) Gone() bool { return a.Canary == nil && a.Plan == nil }

// Held reports whether the Canary has revert's finalizer.
func (a Application) Held() bool {
	return a.Canary != nil && slices.Contains(a.Canary.Finalizers, v1alpha1.Finalizer)
}

// Guarded reports whether there is any trace of revert.
func (a Application) Guarded() bool { return a.Plan != nil || a.Held() }

// Fenced reports whether a hand-back has stopped Flagger.
func (a Application) Fenced() bool { return a.Plan != nil && a.Plan.Status.Fence != nil }

// Kept reports whether a live Canary asks for a hand-back, or has one that is still being called off.
func (a Application) Kept() bool { return a.Lives() && (policy.Of(a.Canary).HandBack || a.Fenced()) }

// Active reports whether a hand-back is under way, or is waiting for someone to begin it.
func (a Application) Active() bool {
	switch {
	case a.Canary == nil || a.Plan != nil && a.Plan.Spec.CanaryUID != a.Canary.UID:
		return a.Plan != nil && a.Plan.Status.Reason != v1alpha1.ReasonCanaryMissing
	case kube.Deleting(a.Canary):
		return a.Guarded()
	default:
		return a.Plan != nil && policy.Of(a.Canary).HandsBackAlive(a.Plan) && a.Plan.Status.Phase != v1alpha1.PhaseDone
	}
}

// TargetRef names the target of an application that is not gone.
func (a Application) TargetRef() v1alpha1.Reference {
	if a.Canary != nil {
		return v1alpha1.Reference(a.Canary.Spec.TargetRef)
	}
	return a.Plan.Spec.Target
}

// planOrDraft needs a guarded application.
func (a Application) planOrDraft() *v1alpha1.RevertPlan {
	if a.Plan == nil {
		return snapshot.NewPlan(a.Canary)
	}
	return a.Plan
}

// Reread returns an application as it is now. If its hand-back has ended meanwhile, the target tells how.
// A read that fails proves nothing, so beside an error the application is as it was.
func (c *Cluster) Reread(ctx context.Context, was Application) (Application, error) {
	canary, plan, err := snapshot.Find(ctx, c.Client, was.Key)
	now := Application{Key: was.Key, Canary: canary, Plan: plan}
	switch {
	case err != nil || now.Guarded():
	case was.Active() || was.Guarded() && !now.Lives():
		now.Target = was.planOrDraft().Spec.Target
		now.Receipt, err = c.receiptOf(ctx, was.planOrDraft())
	case !now.Lives():
		now.Receipt, now.Target = was.Receipt, was.Target
	}
	if err != nil {
		return was, err
	}
	return now, nil
}

// receiptOf returns nil if the target has no receipt from this plan's Canary.
func (c *Cluster) receiptOf(ctx context.Context, plan *v1alpha1.RevertPlan) (*v1alpha1.Receipt, error) {
	ref := plan.Spec.Target
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	if known := workload.New(ref.Kind); known != nil {
		kind = kube.KindOf(known.Object())
	}
	switch target, err := kube.Find(ctx, c.Client, plan.Namespace, ref.Name, kube.Metadata(kind)); {
	case err != nil:
		return nil, err
	case target == nil:
		return &v1alpha1.Receipt{At: metav1.Now(), Outcome: v1alpha1.OutcomeTargetGone, Canary: plan.Name}, nil
	default:
		if receipt := snapshot.ReceiptOn(target); receipt != nil && receipt.Canary == plan.Name {
			return receipt, nil
		}
		return nil, nil
	}
}

// Status tells what an application shows without a further request.
func (a Application) Status() cli.Status {
	status, receipt := cli.NewStatus(a.Key, cli.PhaseUnguarded, ""), a.Receipt
	var stored v1alpha1.RevertPlanStatus
	if a.Plan != nil {
		stored = a.Plan.Status
	}
	if stored.Phase == v1alpha1.PhaseDone && !a.Active() {
		receipt = stored.Receipt
	}
	switch {
	case receipt != nil:
		status.Phase, status.Reason, status.Message = v1alpha1.PhaseDone, v1alpha1.Reason(receipt.Outcome), describe(receipt)
		status.Since, status.Receipt = receipt.At.Time, receipt
	case a.Gone():
		status.Phase, status.Message = cli.PhaseDeleted, "it went without a hand-back. If its application is down, revert repair brings it back"
	case a.Active() && stored.Phase != v1alpha1.PhaseReverting && stored.Phase != v1alpha1.PhaseBlocked:
		status.Phase, status.Message = cli.PhasePending, "waiting for a controller to begin"
		if a.Canary != nil && !a.Lives() {
			status.Since = a.Canary.DeletionTimestamp.Time
		}
	case stored.Phase != "":
		status.Phase, status.Step, status.Reason, status.Message = stored.Phase, stored.Step, stored.Reason, stored.Message
		if stored.StepSince != nil {
			status.Since = stored.StepSince.Time
		}
		if gap := decide.GuardGap(a.Plan); gap != nil {
			status.Phase, status.Reason, status.Message = v1alpha1.PhaseBlocked, gap.Reason, gap.Message
		} else if stored.Message == "" && len(stored.Warnings) > 0 {
			status.Reason, status.Message = stored.Warnings[0].Reason, stored.Warnings[0].Message
		}
	// An uninstall leaves this annotation, and the next installation's user wonders why nothing is guarded.
	case a.Lives() && !ptr.Deref(policy.Of(a.Canary).Enabled, true):
		status.Reason, status.Message = reasons.OptedOut, "it has "+v1alpha1.EnabledAnnotation+"=false. Remove that to have a controller guard it"
	}
	return status
}

func describe(receipt *v1alpha1.Receipt) string {
	description := map[v1alpha1.Outcome]string{
		v1alpha1.OutcomeHandedBack: "handed back",
		v1alpha1.OutcomePreserved:  "the primary goes on serving, without an owner",
		v1alpha1.OutcomeReleased:   "released without waiting for the target",
		v1alpha1.OutcomeTargetGone: "the target is gone, so there was nothing to hand back",
	}[receipt.Outcome]
	if receipt.Kept {
		description += "; the Canary is kept, suspended"
	}
	if len(receipt.SetAside) > 0 {
		description += "; set aside " + strings.Join(receipt.SetAside, ", ")
	}
	parts := []string{description}
	for _, warning := range receipt.Outstanding() {
		parts = append(parts, warning.Message)
	}
	return strings.Join(parts, "; warning: ")
}
