// Package preview foresees a hand-back. It runs the controller's own code against a
// sandbox that reads the cluster and keeps every write to itself.
package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/canary-revert/revert/internal/controller"
	"github.com/canary-revert/revert/internal/footprint"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/revert"
	"github.com/canary-revert/revert/pkg/workload"
)

// Verdict is how a hand-back would go.
type Verdict string

// The verdicts, from best to worst.
const (
	Ready   Verdict = "ready"
	Warn    Verdict = "warn"
	Blocked Verdict = "blocked"
)

// Reasons that only a preview gives.
const (
	ReasonQuota        v1alpha1.Reason = "QuotaTooSmall"
	ReasonNamesPrimary v1alpha1.Reason = "NamesPrimary"
	ReasonOptedOut     v1alpha1.Reason = "OptedOut"
)

// Finding is one thing to know beforehand.
type Finding struct {
	Verdict Verdict         `json:"verdict"`
	Reason  v1alpha1.Reason `json:"reason"`
	Message string          `json:"message"`
}

// Pods is how many the target asks for, now and afterwards.
type Pods struct {
	From int32 `json:"from"`
	To   int32 `json:"to"`
}

// Forecast is what a hand-back of one Canary would do.
type Forecast struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Provider is "" if the Canary names none and no routes were found.
	Provider string `json:"provider,omitempty"`
	// Guarded is whether a plain deletion would be handed back too.
	Guarded bool    `json:"guarded"`
	Pods    *Pods   `json:"pods,omitempty"`
	Verdict Verdict `json:"verdict"`
	// Findings has the blocks first.
	Findings []Finding `json:"findings,omitempty"`
	// Unchecked names the checks for which a permission was missing.
	Unchecked []string `json:"unchecked,omitempty"`
	// Changes goes as far as the first block.
	Changes []Change `json:"changes,omitempty"`
	// QuotasNeeded holds, by name, the limits to which each quota must be raised.
	QuotasNeeded map[string]corev1.ResourceList `json:"quotasNeeded,omitempty"`
	// Kept holds the Service and the routes as they would be left, as manifests. It is empty for a block in the steps.
	Kept []*unstructured.Unstructured `json:"-"`
}

func (f *Forecast) find(verdict Verdict, reason v1alpha1.Reason, format string, args ...any) {
	f.Findings = append(f.Findings, Finding{verdict, reason, fmt.Sprintf(format, args...)})
	slices.SortStableFunc(f.Findings, func(a, b Finding) int { return cmp.Compare(a.Verdict, b.Verdict) })
	f.Verdict = f.Findings[0].Verdict
}

// Previewer foresees any number of Canaries at once. It lists each kind once for all of them.
type Previewer struct {
	live     client.Reader
	options  revert.Options
	lists    memo[listKey, client.ObjectList]
	mentions memo[listKey, mentions]
}

// New takes a reader without a cache.
func New(live client.Reader, options revert.Options) *Previewer {
	if options.Mesh != nil {
		live = kube.ReadEither(live, options.Mesh)
	}
	options.DryRun = true
	return &Previewer{live: live, options: options}
}

// rehearsal is one forecast in the making.
type rehearsal struct {
	*Previewer
	*Forecast
	box *sandbox
	// before and after are the application as it is, and as the steps leave it.
	before, after *footprint.Footprint
}

// Foresee previews what revert run would do to a Canary.
func (p *Previewer) Foresee(ctx context.Context, canary *flaggerv1.Canary, request policy.Request) (*Forecast, error) {
	r := &rehearsal{Previewer: p, Forecast: &Forecast{Namespace: canary.Namespace, Name: canary.Name, Verdict: Ready}, box: newSandbox(p)}
	plan, err := r.rehearse(ctx, client.ObjectKeyFromObject(canary), request)
	if err == nil {
		err = r.judge(ctx, plan)
	}
	if err = cmp.Or(r.box.refusal, err); err != nil {
		return nil, err
	}
	r.Unchecked = r.box.unchecked()
	r.Changes, err = r.box.changes()
	return r.Forecast, err
}

// rehearse runs the guard and the steps, and returns the plan as it was last written.
func (r *rehearsal) rehearse(ctx context.Context, key client.ObjectKey, request policy.Request) (*v1alpha1.RevertPlan, error) {
	options := r.options
	if options.Mesh != nil {
		options.Mesh = r.box
	}
	engine := controller.NewLocal(r.box, options)
	canary, plan, err := controller.Find(ctx, r.box, key)
	if canary == nil {
		return nil, cmp.Or(err, fmt.Errorf("the Canary %s is gone: %w", key, kube.ErrStale))
	}
	r.Guarded = slices.Contains(canary.Finalizers, v1alpha1.Finalizer)
	if !kube.Deleting(canary) && !ptr.Deref(policy.Of(canary).Enabled, true) {
		r.find(Warn, ReasonOptedOut, "it has %s=false, so only revert run hands it back, and a plain deletion does not", v1alpha1.EnabledAnnotation)
	}
	if plan == nil || plan.Spec.CanaryUID != canary.UID {
		plan = revert.NewPlan(canary)
	}
	if r.before, err = engine.Look(ctx, canary.DeepCopy(), plan); err != nil {
		return nil, err
	}
	if _, err := kube.Patch(ctx, r.box, canary, func() {
		request.Apply(canary)
		// A real plan would outlive this Canary by its anchors, which the sandbox's lists do not show.
		if kube.Deleting(canary) && slices.Contains(canary.Finalizers, footprint.FlaggerFinalizer) {
			controllerutil.AddFinalizer(canary, v1alpha1.Finalizer)
		}
	}); err != nil {
		return nil, err
	}

	// At most: replace or rebind the plan, guard, and hand back. A pass with nothing to do changes nothing.
	passes := func() (err error) {
		for i := 0; i < 3 && err == nil; i++ {
			_, err = engine.Pass(ctx, key)
		}
		return err
	}
	if err := passes(); err != nil {
		return nil, err
	}
	if !request.KeepCanary {
		if err := errors.Join(r.box.Delete(ctx, canary), passes()); err != nil {
			return nil, err
		}
	}
	if err := r.box.lastSeen(plan); err != nil {
		return nil, err
	}
	r.after, err = engine.Look(ctx, canary, plan)
	return plan, err
}

func (r *rehearsal) judge(ctx context.Context, plan *v1alpha1.RevertPlan) error {
	status := plan.Status
	if status.Reason == v1alpha1.ReasonRetrying {
		return errors.New(status.Message)
	}
	if plan.Spec.Provider != "" || len(r.before.Routes) > 0 {
		r.Provider = r.before.ProviderName
	}
	if r.before.Target != nil && r.after.Target != nil {
		r.Pods = &Pods{From: r.before.Target.Size(), To: max(r.after.Target.Size(), status.PrimaryPeak)}
	}
	r.relay(status)
	if status.Phase != v1alpha1.PhaseBlocked {
		r.noteKept()
	}

	if status.Receipt != nil && status.Receipt.Outcome != v1alpha1.OutcomeHandedBack {
		return nil
	}
	if r.Pods != nil && r.before.Plan.Status.Receipt == nil {
		if err := errors.Join(r.checkStart(ctx), r.checkQuotas(ctx)); err != nil {
			return err
		}
	}
	return errors.Join(r.checkNetworkPolicies(ctx), r.checkDisruptionBudgets(ctx), r.checkRoutes(ctx), r.checkQueries(ctx))
}

// relay turns what the steps reported into findings.
func (r *rehearsal) relay(status v1alpha1.RevertPlanStatus) {
	switch receipt := status.Receipt; {
	case status.Phase == v1alpha1.PhaseBlocked:
		r.find(Blocked, status.Reason, "%s", status.Message)
	case receipt == nil:
		r.find(Warn, v1alpha1.ReasonPassedOn, "nothing is handed back: another Canary has the target, or this one is released already")
	case receipt.Outcome == v1alpha1.OutcomePreserved:
		r.find(Warn, v1alpha1.Reason(receipt.Outcome), "nothing is handed back: the primary goes on serving, without an owner")
	case receipt.Outcome == v1alpha1.OutcomeTargetGone:
		r.find(Warn, v1alpha1.Reason(receipt.Outcome), "%s is gone: the primary is deleted, and nothing takes its place", r.before.TargetRef())
	case len(receipt.SetAside) > 0:
		r.find(Warn, v1alpha1.ReasonRevisionSetAside, "the promoted revision is restored, which sets aside %s", list(receipt.SetAside))
	}
	for _, warning := range status.Warnings {
		if warning.Reason != status.Reason {
			r.find(Warn, warning.Reason, "%s", warning.Message)
		}
	}
}

func (r *rehearsal) noteKept() {
	var kept []client.Object
	if r.after.Apex != nil {
		kept = append(kept, r.after.Apex)
	}
	// A kept Canary still has its own routes, and a provider may add one.
	going := r.after.DisposableRoutes(false)
	for _, route := range slices.Concat(r.after.Routes, r.box.createdRoutes()) {
		if !slices.Contains(going, route) {
			kept = append(kept, route)
		}
	}
	for _, obj := range kept {
		r.Kept = append(r.Kept, manifest(obj))
	}
}

// checkStart looks for signs that the target's pods will not become ready.
func (r *rehearsal) checkStart(ctx context.Context) error {
	target := r.before.Target
	replaced := workload.Fingerprint(target.Template()) != workload.Fingerprint(r.after.Target.Template())
	// A paused Deployment without pods still scales up the ReplicaSet that it has for the template.
	if deployment, is := target.Object().(*appsv1.Deployment); is && deployment.Spec.Paused && replaced && target.Size() > 0 {
		r.find(Blocked, v1alpha1.ReasonTargetNotReady, "the rollout of %s is paused (kubectl rollout resume)", r.before.TargetRef())
		return nil
	}

	// Pods that already run the surviving revision show how the new ones will fare.
	witness := target
	if replaced || target.Size() == 0 {
		if witness = r.before.Primary; witness == nil || witness.Size() == 0 || r.before.PrimaryServes() {
			return nil
		}
	}
	cause, err := workload.Failing(ctx, r.box, witness)
	if cause != "" {
		r.find(Blocked, v1alpha1.ReasonTargetNotReady, "the surviving revision does not start in %s: %s", kube.Describe(witness.Object()), cause)
	}
	return err
}
