package steps

import (
	"cmp"
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/gitops"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/lifecycle/pass"
	"github.com/canary-revert/revert/internal/scaler"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// Autoscaler is that of one copy, and the place in the plan that says how to undo what was done to it.
type Autoscaler struct {
	pass *pass.Pass
	// scaler is nil if the copy has none.
	scaler scaler.Scaler
	record **v1alpha1.Hold
}

// TargetScaler returns the target's.
func TargetScaler(p *pass.Pass) Autoscaler { return Autoscaler{p, p.App.Scaler, &p.Status().Hold} }

// PrimaryScaler returns the primary's.
func PrimaryScaler(p *pass.Pass) Autoscaler {
	primary := Autoscaler{pass: p, record: &p.Status().PrimaryHold}
	if p.App.ScalesPrimary(p.App.PrimaryScaler) {
		primary.scaler = p.App.PrimaryScaler
	}
	return primary
}

// Held reports whether it carries the note of a hold.
func (a Autoscaler) Held() bool { return scaler.Noted(a.scaler) != nil }

// NoteSize stores the size, and blocks if the target's autoscaler does not allow it.
func NoteSize(_ context.Context, p *pass.Pass) error {
	p.Status().PrimaryPeak = p.Size.Peak
	return cmp.Or(p.App.Unread.Autoscalers, p.Block(p.Size.Block))
}

// RefuseManagedScaler blocks, before any traffic has moved, if Git would undo the hold. It comes before the hold, which would
// take the field from its manager, and so hide whether Git still states it.
func RefuseManagedScaler(ctx context.Context, p *pass.Pass) error {
	app := p.App
	if app.Scaler == nil || app.ApexOnTarget() || app.RollHasBegun() || !app.PrimaryServes() || slices.Contains(p.Policy.Accepted, v1alpha1.ReasonAutoscalerManaged) {
		return nil
	}
	obj, fields := app.Scaler.Object(), scaler.Overridden(app.Scaler, p.Status().Hold, p.Size.Pods, app.KEDAHasFloors)
	if len(fields) == 0 {
		return nil
	}
	// A cache has neither the managed fields nor the last-applied annotation.
	live, err := kube.Find(ctx, p.Reader.Live, obj.GetNamespace(), obj.GetName(), kube.Metadata(kube.KindOf(obj)))
	if live == nil {
		return cmp.Or(err, kube.ErrStale)
	}
	for _, field := range fields {
		if manager := gitops.RestoredBy(live, field); manager != "" {
			return p.Halt(v1alpha1.ReasonAutoscalerManaged,
				"field manager %q applies %s of %s, and so would undo the hold that keeps the target at %d pods. Take that field out of its manifest, or set %s=%s",
				manager, strings.Join(field, "."), kube.Describe(obj), p.Size.Pods, v1alpha1.AcceptAnnotation, v1alpha1.ReasonAutoscalerManaged)
		}
	}
	return nil
}

// HoldScaler keeps the target's autoscaler from going below the size.
func HoldScaler(ctx context.Context, p *pass.Pass) error {
	// An autoscaler starts whatever template it finds, so it stays as it is until the target has the surviving revision.
	if p.Undecided == nil && p.Revision.Unchanged() && p.App.Unread.Autoscalers == nil {
		return TargetScaler(p).hold(ctx, p.Size.Pods)
	}
	return nil
}

// hold keeps it at size or above. Nothing insists on that: a hold that
// is undone costs nothing until the autoscaler shrinks the workload, which is noticed.
func (a Autoscaler) hold(ctx context.Context, size int32) error {
	if a.scaler == nil {
		return nil
	}
	changed, err := a.change(ctx, func(record *v1alpha1.Hold) *v1alpha1.Hold {
		return scaler.Keep(a.scaler, record, size, a.pass.App.KEDAHasFloors)
	})
	if changed {
		a.pass.Record.Tell(ctx, v1alpha1.ReasonAutoscalerHeld, "Holding %s at %d pods", kube.Describe(a.scaler.Object()), size)
	}
	return err
}

// KeepAt keeps it from shrinking a workload below a size. If it is pinned, it may not grow it either.
func (a Autoscaler) KeepAt(ctx context.Context, pods int32, pinned bool) error {
	if a.scaler == nil {
		return a.pass.App.Unread.Autoscalers
	}
	maximum, _ := a.scaler.Maximum()
	first := *a.record == nil
	edit := func(record *v1alpha1.Hold) *v1alpha1.Hold {
		if pinned {
			return scaler.Freeze(a.scaler, record, min(pods, maximum))
		}
		return scaler.Floor(a.scaler, record, min(pods, maximum), a.pass.App.KEDAHasFloors)
	}
	if err := a.confirmSize(ctx, func() { edit(*a.record) }); err != nil {
		return err
	}
	changed, err := a.change(ctx, edit)
	if changed && first {
		a.pass.Record.Tell(ctx, v1alpha1.ReasonAutoscalerHeld, "Holding %s while the pods are replaced", kube.Describe(a.scaler.Object()))
	}
	return err
}

// Rest leaves it as Flagger leaves that of a workload without pods.
func (a Autoscaler) Rest(ctx context.Context) error {
	if a.scaler != nil {
		if err := a.confirmSize(ctx, func() { scaler.Rest(a.scaler, *a.record) }); err != nil {
			return err
		}
	}
	return a.end(ctx, scaler.Rest)
}

// confirmSize comes before an edit that follows from a workload's size. KEDA acts on that at once, and a cache may show an earlier size.
func (a Autoscaler) confirmSize(ctx context.Context, edit func()) error {
	if !kube.Changes(a.scaler.Object(), edit) {
		return nil
	}
	return a.pass.Reader.Confirm(ctx, a.pass.App)
}

// change stores how to undo an edit, which the edit returns, and only then makes it.
func (a Autoscaler) change(ctx context.Context, edit func(*v1alpha1.Hold) *v1alpha1.Hold) (bool, error) {
	before, after := *a.record, *a.record
	apply := func() {
		after = edit(before)
		scaler.Note(a.scaler, after)
	}
	if !kube.Changes(a.scaler.Object(), apply) {
		return false, nil
	}
	// After the move, a hold that is only on record may have been lifted for good, by a pass whose plan the cache lacks.
	if before != nil && !a.Held() && a.pass.Status().TrafficMovedAt != nil {
		if err := a.pass.Reader.ConfirmPlan(ctx, a.pass.App); err != nil {
			return false, err
		}
	}
	*a.record = scaler.Pending(before, after)
	if err := a.pass.Record.StoreFirst(ctx); err != nil {
		return false, err
	}
	changed, err := a.pass.Patch(ctx, a.scaler.Object(), apply)
	switch {
	// The note has only the count that is there now. The user may well choose an earlier one.
	case err == nil:
		*a.record = cmp.Or(scaler.Noted(a.scaler), after)
	// The user's edit has come first, and may be the very count that the record would pass off as ours.
	case apierrors.IsConflict(err) && before == nil:
		*a.record = nil
		err = cmp.Or(a.pass.Record.Save(ctx), err)
	}
	return changed, err
}

// UnpinScaler lets the target's autoscaler add pods again. Its floor stays.
func UnpinScaler(ctx context.Context, p *pass.Pass) error {
	if hold := p.Status().Hold; hold == nil || hold.ScaleUp == nil || p.App.Target == nil {
		return nil
	}
	return TargetScaler(p).KeepAt(ctx, max(1, p.App.Target.Size()), false)
}

// ResumeScaler gives the target's autoscaler to the user, neither held nor paused. A kept Canary's is the user's already.
func ResumeScaler(ctx context.Context, p *pass.Pass) error {
	if status := p.Status(); status.Hold == nil && status.Receipt != nil && status.Receipt.Kept {
		return nil
	}
	return TargetScaler(p).end(ctx, scaler.Lift)
}

// LiftHold undoes HoldScaler. An autoscaler that was never held stays paused, as Flagger left it.
func LiftHold(ctx context.Context, p *pass.Pass) error { return TargetScaler(p).lift(ctx) }

// LiftPrimaryHold is LiftHold for the primary.
func LiftPrimaryHold(ctx context.Context, p *pass.Pass) error { return PrimaryScaler(p).lift(ctx) }

func (a Autoscaler) lift(ctx context.Context) error {
	if *a.record == nil {
		return nil
	}
	return a.end(ctx, scaler.Lift)
}

// end is undo for an edit that leaves nothing of the hold.
func (a Autoscaler) end(ctx context.Context, edit func(scaler.Scaler, *v1alpha1.Hold)) error {
	err := a.undo(ctx, edit)
	if err == nil {
		*a.record = nil
	}
	return err
}

// undo edits the autoscaler by its record, which may be nil.
func (a Autoscaler) undo(ctx context.Context, edit func(scaler.Scaler, *v1alpha1.Hold)) (err error) {
	if a.scaler == nil {
		return a.pass.App.Unread.Autoscalers
	}
	obj := a.scaler.Object()
	// A cache that has not seen the hold yet would show nothing to undo.
	if *a.record != nil {
		err = a.pass.Reader.Live.Get(ctx, client.ObjectKeyFromObject(obj), obj)
	}
	if err == nil {
		err = a.pass.Edit(ctx, obj, func() { edit(a.scaler, *a.record) })
	}
	return kube.IgnoreAbsent(err)
}
