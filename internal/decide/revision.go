package decide

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/flagger"
	"github.com/canary-revert/revert/internal/gitops"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/internal/snapshot"
	"github.com/canary-revert/revert/internal/workload"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// maxUndone is how often another writer may replace the restored revision before restoring it counts as futile.
const maxUndone = 2

// Revision is the answer to which revision survives. The zero value leaves the target as it is.
type Revision struct {
	// Restore is set if the promoted revision replaces the target's. SetAside names what that displaces.
	Restore  bool
	SetAside []string
	// Template is the promoted revision of a target with pods. Clones must exist before it is written.
	Template *corev1.PodTemplateSpec
	Clones   []client.Object

	Block *Block
}

// Unchanged reports whether the target already has the surviving revision.
func (r Revision) Unchanged() bool { return !r.Restore && r.Block == nil }

// RevisionOf chooses the surviving revision of a target that exists. Regardless restores the promoted one where that would otherwise block.
func RevisionOf(app *snapshot.Snapshot, evidence snapshot.Evidence, asked policy.Revision, regardless bool) Revision {
	switch {
	case asked == policy.Latest:
		return Revision{}
	case app.Podless != nil:
		return ofPodless(app, evidence, asked, regardless)
	case !EverPromoted(app):
		return Revision{}
	case app.Primary == nil:
		if restored := app.Plan.Status.Restoration; !app.Flagger().Rejected() || restored != nil && restored.Restored == TemplateID(app) {
			return Revision{}
		}
		return noSafeRevision(app, "the primary is gone")
	}

	promoted := promotedRevision(app, evidence)
	secret := slices.IndexFunc(promoted.Clones, func(clone client.Object) bool { return kube.KindOf(clone).Kind == workload.Secret })
	switch {
	case runs(app, promoted.Template), passedAsItIs(app) && flagger.MayHaveDropped(app.Target.Template(), promoted.Template):
		return Revision{}
	// Giving up accepts an outage, but still ships nothing that was not promoted.
	case regardless:
		return promoted
	case !app.PrimaryServes() && app.Flagger().Rejected():
		return noSafeRevision(app, "no primary pod is ready")
	case asked == policy.Promoted:
		return promoted
	case secret >= 0:
		return Revision{Template: promoted.Template, Block: block(v1alpha1.ReasonSecretChanged,
			"Secret/%s differs from its promoted copy, perhaps after a rotation. Set %s=latest to run the target as it is, or =promoted to mount a clone of the copy",
			promoted.Clones[secret].GetAnnotations()[ClonedFrom], v1alpha1.RevisionAnnotation)}
	default:
		return unlessManaged(app, promoted, evidence.Managers, TimesUndone(app), "template")
	}
}

// ofPodless chooses for a Service or a Knative Service.
func ofPodless(app *snapshot.Snapshot, evidence snapshot.Evidence, asked policy.Revision, regardless bool) Revision {
	// These kinds have no generation to tell by, so Undone counts the restorations that were written.
	target, written := app.Podless, ptr.Deref(app.Plan.Status.Restoration, v1alpha1.Restoration{}).Undone
	if app.Apex != nil && app.PrimaryService == nil && app.Flagger().Rejected() && written == 0 {
		return noSafeRevision(app, "the primary is gone")
	}
	promoted := Revision{SetAside: target.Unpromoted()}
	promoted.Restore = len(promoted.SetAside) > 0
	if !promoted.Restore || asked == policy.Promoted || regardless || len(target.Fields()) == 0 {
		return promoted
	}
	return unlessManaged(app, promoted, evidence.Managers, written, target.Fields()...)
}

// promotedRevision returns what the primary runs, in the target's terms.
func promotedRevision(app *snapshot.Snapshot, evidence snapshot.Evidence) Revision {
	newest := invert(app, evidence, app.Primary.Template())
	// If the primary's own rollout is stuck, a target that is as it passed its analysis is the healthy copy.
	// Flagger's status does not show that: a failed promotion records whatever the target has by then.
	if evidence.Fallback == nil || runs(app, newest.Template) && app.Target.ReadyPods() > 0 && !app.Target.Mixed() {
		return newest
	}
	return invert(app, evidence, evidence.Fallback)
}

// runs reports whether the target has a template, or what admission made of that when revert wrote it.
func runs(app *snapshot.Snapshot, template *corev1.PodTemplateSpec) bool {
	return kube.Same(template, app.Target.Template()) || workload.Fingerprint(template) == TemplateID(app)
}

// passedAsItIs reports whether Flagger has seen no change to the target's template that it did not promote.
func passedAsItIs(app *snapshot.Snapshot) bool {
	if app.Canary == nil {
		return app.Flagger().Idle() && !app.Flagger().Rejected()
	}
	return app.Canary.Status.LastAppliedSpec == app.Canary.Status.LastPromotedSpec
}

// TemplateID identifies the target's template as it was written, before admission edited it.
func TemplateID(app *snapshot.Snapshot) string {
	stored := workload.Fingerprint(app.Target.Template())
	if admission := app.Plan.Status.Admission; admission != nil && admission.Stored == stored {
		return admission.Sent
	}
	return stored
}

// EverPromoted reports whether the primary has ever served. It also believes the apex, and what the plan has seen of that,
// since a Canary that replaces another, or is restored from a backup, has no status at first.
func EverPromoted(app *snapshot.Snapshot) bool {
	status := app.Plan.Status
	return app.Flagger().Promoted || status.Canary != nil && status.Canary.Promoted || status.Restoration != nil || app.ApexOnPrimary() || app.RollHasBegun()
}

// MayStartSetAside reports whether a pod of the revision that was set aside may yet start.
// A Deployment's status does not say which of its ReplicaSets is being refused pods.
func MayStartSetAside(app *snapshot.Snapshot) bool {
	return app.Plan.Status.Restoration != nil && failedToCreate(app.Target) != nil
}

// TimesUndone counts the times that the restored template was replaced, the present one included.
func TimesUndone(app *snapshot.Snapshot) int32 {
	restoration := app.Plan.Status.Restoration
	if restoration == nil {
		return 0
	}
	// Two generations: ours and theirs. With fewer, ours was recorded but never written.
	if app.Target.Object().GetGeneration() >= restoration.Generation+2 && TemplateID(app) != restoration.Restored {
		return restoration.Undone + 1
	}
	return restoration.Undone
}

// unlessManaged blocks a restoration that another writer of these fields of the target's spec would undo.
func unlessManaged(app *snapshot.Snapshot, promoted Revision, managers []metav1.ManagedFieldsEntry, timesUndone int32, fields ...string) Revision {
	manager := LastWriter(managers, fields...)
	if i := slices.IndexFunc(managers, func(entry metav1.ManagedFieldsEntry) bool {
		return gitops.Reconciles(entry) && writes(entry, fields)
	}); i >= 0 {
		manager = managers[i].Manager
	} else if timesUndone < maxUndone {
		return promoted
	}
	return Revision{Template: promoted.Template, Block: block(v1alpha1.ReasonRevisionManaged,
		"%s has changes that were never promoted (%s), and field manager %q would bring them back. Put the promoted revision in its source, or set %s to latest or promoted",
		app.Spec.Target, strings.Join(promoted.SetAside, ", "), manager, v1alpha1.RevisionAnnotation)}
}

func noSafeRevision(app *snapshot.Snapshot, why string) Revision {
	return Revision{Block: block(v1alpha1.ReasonNoSafeRevision,
		"Flagger rejected the revision of %s, and %s. Repair the primary, or put a good revision in the target and set %s=latest",
		app.Spec.Target, why, v1alpha1.RevisionAnnotation)}
}

// MayHaveNewerRevision reports whether a kept Canary's target has been the user's to change, and still has all the traffic.
func MayHaveNewerRevision(app *snapshot.Snapshot) bool {
	status := app.Plan.Status
	rollingBack := status.Rolling != nil && status.Rolling.Direction != v1alpha1.DirectionOnTarget
	return TargetIsUsers(app) && !rollingBack && (app.Podless != nil || app.Target != nil && app.Primary != nil && (app.ApexOnTarget() || status.Rolling != nil))
}

// PrimaryOutdated blocks a call-off that would return the traffic to another revision than the one that serves.
func PrimaryOutdated(app *snapshot.Snapshot, evidence snapshot.Evidence) *Block {
	promoted := RevisionOf(app, evidence, policy.Promoted, true)
	if !promoted.Restore {
		return nil
	}
	older := "the last promoted revision"
	if app.Primary != nil {
		older = strings.Join(kube.Images(app.Primary.Template()), ", ") + " in " + kube.Describe(app.Primary.Object())
	}
	return block(v1alpha1.ReasonPrimaryOutdated,
		"%s serves changes that Flagger never promoted (%s), and all traffic would go back to %s. Set %s=%s to allow that, or delete the Canary and create it again, so that Flagger starts from the target",
		app.Spec.Target, strings.Join(promoted.SetAside, ", "), older, v1alpha1.AcceptAnnotation, v1alpha1.ReasonPrimaryOutdated)
}
