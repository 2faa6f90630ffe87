package replace

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/canary-revert/revert/internal/decide"
	"github.com/canary-revert/revert/internal/fields"
	"github.com/canary-revert/revert/internal/gitops"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/internal/reasons"
	"github.com/canary-revert/revert/internal/snapshot"
	"github.com/canary-revert/revert/internal/workload"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// Made reports whether a live Canary is what a manifest has just made, so that making it again would gain nothing. Primary may be nil.
func (m Manifest) Made(live *flaggerv1.Canary, primary workload.Workload) bool {
	if live == nil || kube.Deleting(live) || live.Name != m.Canary.Name ||
		primary != nil && !live.CreationTimestamp.After(primary.Object().GetCreationTimestamp().Time) {
		return false
	}
	untried := slices.Contains([]flaggerv1.CanaryPhase{"", flaggerv1.CanaryPhaseInitializing, flaggerv1.CanaryPhaseInitialized}, live.Status.Phase)
	return untried && len(m.Changes(live)) == 0
}

// Changes says how the new Canary differs from an old one.
func (m Manifest) Changes(old *flaggerv1.Canary) (changes []string) {
	describe := func(canary *flaggerv1.Canary) fields.Fields {
		annotations := maps.Clone(canary.Annotations)
		delete(annotations, corev1.LastAppliedConfigAnnotation)
		return fields.ByName(flaggerv1.Canary{ObjectMeta: metav1.ObjectMeta{Labels: canary.Labels, Annotations: annotations}, Spec: canary.Spec})
	}
	before, after := describe(old), describe(m.Canary)
	if added := after.Except(before); len(added) > 0 {
		changes = append(changes, "sets "+added.String())
	}
	// Tools add labels and annotations that no manifest has.
	if dropped := before.Without(func(field fields.Field) bool {
		return !strings.HasPrefix(field.Path, "spec.") || slices.ContainsFunc(after, func(kept fields.Field) bool { return kept.Path == field.Path })
	}); len(dropped) > 0 {
		changes = append(changes, "drops "+dropped.Paths())
	}
	return changes
}

// Refusal says why the new Canary cannot have an application's primary, and what to do instead. It is nil if it can.
func (m Manifest) Refusal(app *snapshot.Snapshot) *decide.Block {
	refuse := func(reason v1alpha1.Reason, format string, args ...any) *decide.Block {
		return &decide.Block{Reason: reason, Message: fmt.Sprintf(format, args...)}
	}
	target, handBack := snapshot.TargetOf(m.Canary), "revert run "+app.Plan.Name
	switch {
	case app.Spec.Target.String() != target:
		return refuse(reasons.NeedsAnotherPrimary,
			"Canary/%s has %s as its target, and Flagger names a primary after that, so one for %s is another. Hand back with %s, and then apply the new Canary. Or give that another name and Service, and move the clients first",
			app.Plan.Name, app.Spec.Target, target, handBack)
	case app.Unsupported != "":
		return refuse(v1alpha1.ReasonUnsupported, "revert cannot look after %s", app.Unsupported)
	case app.TargetGone():
		return refuse(v1alpha1.ReasonTargetMissing, "%s does not exist. Create it first", target)
	case app.Canary != nil && (policy.Of(app.Canary).HandBack || decide.TargetIsUsers(app)):
		return refuse(reasons.NeedsAnotherPrimary, "%s has been handed back, and serves in the primary's place. Finish that with %s, and then apply the new Canary", target, handBack)
	case app.Podless != nil:
		return nil
	case app.Primary == nil && app.Canary == nil:
		return refuse(reasons.NeedsAnotherPrimary,
			"no Canary has %s as its target, so it needs a primary of its own. Apply the new Canary as usual. If it succeeds one of another target, move the clients, and then hand that back with revert run", target)
	case app.Primary == nil || app.Primary.Size() > 0 && !app.PrimaryServes() && !app.RollHasBegun() || app.Flagger().PromotionFailed():
		return refuse(reasons.NeedsAnotherPrimary, "the primary of %s does not serve, so there is nothing to keep. Hand back with %s, and then apply the new Canary", target, handBack)
	case !decide.Fits(app.Primary, cmp.Or(m.Target, app.Target).Selector(), app.Settings.SelectorLabels):
		return refuse(reasons.NeedsAnotherPrimary,
			"%s selects %s, which Flagger would not choose for the new selector labels, and a selector cannot change. Hand back with %s, change the workload or Flagger's -selector-labels, and then apply the new Canary",
			kube.Describe(app.Primary.Object()), labels.Set(app.Primary.Selector().MatchLabels), handBack)
	}
	return nil
}

// Notes lists what a user may not expect of the replacement.
func (m Manifest) Notes(app *snapshot.Snapshot) (notes []string) {
	note := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	if app.Primary != nil && app.Target != nil {
		if own := kube.Images(app.Target.Template()); !slices.Equal(own, kube.Images(app.Primary.Template())) || app.Flagger().Rejected() || !app.Flagger().Idle() && app.Canary != nil {
			note("the revision of %s, with %s, is not promoted, and gets no traffic. Flagger analyses its next change", app.Spec.Target, strings.Join(own, ", "))
		}
	}
	if apex, _, _ := m.Canary.GetServiceNames(); app.Apex != nil && apex != app.Apex.Name {
		note("%s stays, and leads to the primary until you delete it", kube.Describe(app.Apex))
	}
	if provider := m.Canary.Spec.Provider; len(app.Routes) > 0 && provider != "" && provider != app.Spec.Provider {
		note("%s stays, and leads to the primary until you delete it", kube.Describe(app.Routes[0]))
	}
	if ref := m.Canary.Spec.AutoscalerRef; app.PrimaryScaler != nil && (ref == nil || app.Spec.Autoscaler != nil && (ref.Name != app.Spec.Autoscaler.Name || ref.Kind != app.Spec.Autoscaler.Kind)) {
		note("%s goes on scaling the primary until you delete it", kube.Describe(app.PrimaryScaler.Object()))
	}
	switch old := app.Canary; {
	case old == nil:
	case slices.ContainsFunc(old.ManagedFields, gitops.Reconciles):
		note("Canary/%s comes from Git, so Flux or Argo CD will apply it again. Make the same change there", old.Name)
	case gitops.InHelmRelease(old):
		note("Canary/%s belongs to Helm release %s. Make the same change in its chart. Helm adopts a Canary that has its release's marks, or with --take-ownership",
			old.Name, gitops.HelmReleaseOf(old).Name)
	}
	return notes
}
