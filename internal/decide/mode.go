// Package decide makes the decisions of a hand-back: its mode, the surviving revision, the size, and which side
// gets the traffic. Each is a pure function of a snapshot, which includes the stored progress, and of the policy.
package decide

import (
	"cmp"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/internal/routing"
	"github.com/canary-revert/revert/internal/snapshot"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// Mode is what a pass sets out to do. It does not change inside a pass.
type Mode string

// Modes for a Canary that lives.
const (
	// Guard readies it for its deletion.
	Guard Mode = "guard"
	// Unguard removes every trace of revert.
	Unguard Mode = "unguard"
	// Keep hands the application back, and keeps the Canary and the primary.
	Keep Mode = "keep"
	// Kept follows Keep, for as long as the Canary stays.
	Kept Mode = "kept"
	// KeepWithoutTarget and KeepSharedTarget are Keep where it cannot go on.
	KeepWithoutTarget Mode = "keep without a target"
	KeepSharedTarget  Mode = "keep with a shared target"
	// CallOff gives the application back to Flagger.
	CallOff Mode = "call off"
)

// Modes for a Canary that is deleted, or has vanished.
const (
	// HandBack is the main path.
	HandBack Mode = "hand back"
	// Finish follows HandBack or Kept once the receipt is stored, and only removes what Flagger made.
	Finish Mode = "finish"
	// GiveUp is HandBack without its waits, as on-timeout=release asks.
	GiveUp Mode = "give up"
	// ForceFinish is Finish for a user who has asked for a way out.
	ForceFinish Mode = "force finish"
	// Preserve leaves the primary serving, without an owner.
	Preserve Mode = "preserve"
	// CleanUp is for a target that is gone.
	CleanUp Mode = "clean up"
	// Abandon is CleanUp where nothing may hold it up, as in a terminating namespace.
	Abandon Mode = "abandon"
	// MakeWay lets the Canary go, and keeps the primary serving for the one that replaces it.
	MakeWay Mode = "make way"
	// PassOn gives the application to another Canary that has claimed the target.
	PassOn Mode = "pass on"
	// Yield leaves the hand-back to another plan of the same target, which has the primary.
	Yield Mode = "yield"
)

// Modes for a plan that has no application to hand back.
const (
	// Rebind gives the plan to a new Canary of the same name.
	Rebind Mode = "rebind"
	// AwaitCanary is for a plan that has never met its Canary, as while a backup is restored.
	AwaitCanary Mode = "await the Canary"
	// Forget removes a plan that has nothing left to do.
	Forget Mode = "forget"
)

// Repair is the mode for an application whose primary has gone with an unguarded Canary. Only a command chooses it.
const Repair Mode = "repair"

// Modes lists them all.
var Modes = []Mode{
	Guard, Unguard, Keep, Kept, KeepWithoutTarget, KeepSharedTarget, CallOff,
	HandBack, Finish, GiveUp, ForceFinish, Preserve, CleanUp, Abandon, MakeWay, PassOn, Yield, Rebind, AwaitCanary, Forget, Repair,
}

// ModeOf chooses the mode. Wanted is whether a Canary that lives should be guarded.
func ModeOf(app *snapshot.Snapshot, asked policy.Policy, wanted bool) Mode {
	if app.CanaryLives() {
		return whileAlive(app, asked, wanted)
	}
	switch empty := app.Canary == nil && len(app.Owned()) == 0; {
	case app.Namesake != nil && (empty || snapshot.TargetOf(app.Namesake) == app.Spec.Target.String()):
		return Rebind
	case !empty:
		return onceDeleted(app, asked)
	case app.Plan.Status.Canary == nil && !kube.Deleting(app.Plan):
		return AwaitCanary
	default:
		return Forget
	}
}

func whileAlive(app *snapshot.Snapshot, asked policy.Policy, wanted bool) Mode {
	status, handsBack := app.Plan.Status, asked.HandsBackAlive(app.Plan)
	switch {
	// A hand-back that is half done must not be left with nobody to finish it.
	case status.Fence != nil && (!handsBack || !wanted && status.Receipt == nil):
		return CallOff
	// A roll that has lost its plan needs a new one to be undone.
	case status.Canary == nil && ShowsRoll(app) && !kube.Deleting(app.Plan):
		return Guard
	case !wanted:
		return Unguard
	// Its going brings the next pass, which makes a new one.
	case kube.Deleting(app.Plan) && status.Fence == nil:
		return Forget
	// A plan that has not met its Canary has no anchors or originals yet.
	case status.Canary == nil:
		return Guard
	// Only the target shows that a Canary whose plan was lost is kept. The plan must learn that before it can call the hand-back off.
	case !handsBack && status.Receipt == nil && ReceiptInForce(app) != nil:
		return Kept
	case !handsBack:
		return Guard
	case app.Successor != nil || app.Elder != nil:
		return KeepSharedTarget
	case ReceiptInForce(app) != nil:
		return Kept
	case app.TargetGone():
		return KeepWithoutTarget
	default:
		return Keep
	}
}

func onceDeleted(app *snapshot.Snapshot, asked policy.Policy) Mode {
	wayOut, receipt := wayOutOf(app, asked), ReceiptInForce(app)
	switch {
	case app.NamespaceTerminating:
		return Abandon
	case app.Elder != nil && (app.Successor == nil || app.Elder.Status.Fence != nil):
		return Yield
	case app.Successor != nil:
		return PassOn
	case receipt != nil && receipt.Outcome == v1alpha1.OutcomePreserved, wayOut == policy.Preserve && (receipt == nil || app.Primary != nil):
		return Preserve
	case receipt == nil && app.TargetGone(), receipt != nil && receipt.Outcome == v1alpha1.OutcomeTargetGone:
		if wayOut != policy.Wait {
			return Abandon
		}
		return CleanUp
	case receipt != nil && (wayOut != policy.Wait || receipt.Outcome == v1alpha1.OutcomeReleased):
		return ForceFinish
	case receipt != nil:
		return Finish
	case wayOut == policy.GiveUp:
		return GiveUp
	case asked.Replacing && (app.Primary != nil || app.Podless != nil):
		return MakeWay
	default:
		return HandBack
	}
}

// wayOutOf returns the way out that is in force, or policy.Wait.
func wayOutOf(app *snapshot.Snapshot, asked policy.Policy) policy.OnTimeout {
	switch {
	case asked.Preserves() || Orphaned(app.Canary) || app.Plan.Status.Orphaned:
		return policy.Preserve
	case !app.Plan.Status.TimedOut:
		return policy.Wait
	// Routes that may not be read cannot be moved, and would lead to a deleted primary for good.
	case asked.OnTimeout == policy.GiveUp && app.Unread.Routes != nil && !kube.Transient(app.Unread.Routes):
		return policy.Preserve
	default:
		return asked.OnTimeout
	}
}

// Orphaned reports whether a Canary, which may be nil, is being deleted with --cascade=orphan.
func Orphaned(canary *flaggerv1.Canary) bool {
	return canary != nil && kube.Deleting(canary) && controllerutil.ContainsFinalizer(canary, metav1.FinalizerOrphanDependents)
}

// ReceiptInForce returns the receipt of a hand-back whose end has begun and goes on, or nil. The earlier steps
// would undo the work of the last ones, so they run again only if the primary is still there and turns out to be needed.
func ReceiptInForce(app *snapshot.Snapshot) *v1alpha1.Receipt {
	receipt := app.Plan.Status.Receipt
	if receipt == nil {
		receipt = cmp.Or(keptOnTarget(app), leftOnTarget(app))
	}
	if receipt == nil || !stands(app, receipt) {
		return nil
	}
	return receipt
}

func stands(app *snapshot.Snapshot, receipt *v1alpha1.Receipt) bool {
	switch {
	case receipt.Outcome == v1alpha1.OutcomePreserved:
		return true
	// A way back that has begun must be finished, or undone.
	case receipt.Kept:
		rolling := app.Plan.Status.Rolling
		return routing.Dependent(app) == nil && (rolling == nil || rolling.Direction == v1alpha1.DirectionOnTarget)
	case app.Primary == nil:
		return true
	case receipt.Outcome == v1alpha1.OutcomeTargetGone:
		return app.Target == nil
	case receipt.Outcome == v1alpha1.OutcomeReleased:
		return routing.Dependent(app) == nil
	default:
		size := app.Plan.Status.PrimaryPeak
		return app.Target != nil && (AtFullSize(app, size) || !app.PrimaryServes()) && app.Primary.Size() <= size && routing.Dependent(app) == nil
	}
}

// TargetIsUsers reports whether the target's template is its user's, whatever Flagger has promoted.
func TargetIsUsers(app *snapshot.Snapshot) bool {
	status := app.Plan.Status
	return status.TargetIsUsers || status.Receipt != nil && status.Receipt.Kept || keptOnTarget(app) != nil ||
		status.Rolling != nil && status.Rolling.Direction == v1alpha1.DirectionOnTarget
}

// keptOnTarget takes a kept Canary's receipt from the target if the plan is new, as after a restore from backup.
// The steps would otherwise run again, and set aside every revision that the user has rolled out since.
func keptOnTarget(app *snapshot.Snapshot) *v1alpha1.Receipt {
	if app.Plan.Status.Fence != nil || app.Canary == nil || !app.Canary.Spec.Suspend || !ShowsKept(app) {
		return nil
	}
	return &v1alpha1.Receipt{At: snapshot.ReceiptOn(app.TargetObject()).At, Outcome: v1alpha1.OutcomeHandedBack, Canary: app.Plan.Name, Kept: true}
}

// ShowsKept reports whether the target has the receipt of a hand-back that has kept this Canary.
func ShowsKept(app *snapshot.Snapshot) bool {
	if app.TargetObject() == nil {
		return false
	}
	receipt := snapshot.ReceiptOn(app.TargetObject())
	return receipt != nil && receipt.Kept && receipt.Canary == app.Plan.Name
}

// leftOnTarget takes the receipt from the target once the primary is gone. A plain hand-back stores it nowhere else.
func leftOnTarget(app *snapshot.Snapshot) *v1alpha1.Receipt {
	began := app.Plan.Status.StartedAt
	if app.Target == nil || app.Primary != nil || began == nil || app.CanaryLives() {
		return nil
	}
	receipt := snapshot.ReceiptOn(app.Target.Object())
	if receipt == nil || receipt.Kept || receipt.Outcome != v1alpha1.OutcomeHandedBack || receipt.Canary != app.Plan.Name || !began.Equal(receipt.StartedAt) {
		return nil
	}
	return receipt
}
