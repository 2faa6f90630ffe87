package cli

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/decide"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/snapshot"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// Phases that a plan does not have.
const (
	// PhaseUnguarded means that the Canary has no trace of revert.
	PhaseUnguarded v1alpha1.Phase = "Unguarded"
	// PhasePending means that a hand-back is asked for, and nothing has begun it.
	PhasePending v1alpha1.Phase = "Pending"
	// PhaseSkipped means that revert run left the Canary as it was.
	PhaseSkipped v1alpha1.Phase = "Skipped"
	// PhaseDeleted means that revert status --watch has seen the Canary go without a hand-back.
	PhaseDeleted v1alpha1.Phase = "Deleted"
	// PhaseFailed means that revert run met an error of its own.
	PhaseFailed v1alpha1.Phase = "Failed"
)

// Status is where one Canary stands.
type Status struct {
	Namespace string         `json:"namespace"`
	Name      string         `json:"name"`
	Phase     v1alpha1.Phase `json:"phase"`
	// Since is when the step was reached.
	Step    string            `json:"step,omitempty"`
	Since   time.Time         `json:"since,omitzero"`
	Reason  v1alpha1.Reason   `json:"reason,omitempty"`
	Message string            `json:"message,omitempty"`
	Receipt *v1alpha1.Receipt `json:"receipt,omitempty"`
	// Unattended is set for a hand-back that has begun, and on which nothing seems to work.
	Unattended bool `json:"unattended,omitempty"`
	// Traffic is nil unless a hand-back is under way and endpoints tell.
	Traffic  *snapshot.Traffic `json:"traffic,omitempty"`
	Remedies []Remedy          `json:"remedies,omitempty"`
}

func (s Status) key() client.ObjectKey { return client.ObjectKey{Namespace: s.Namespace, Name: s.Name} }

// sameAs reports whether two statuses have the same summary.
func (s Status) sameAs(other Status) bool {
	return s.Phase == other.Phase && s.Step == other.Step && s.Message == other.Message
}

func (s Status) running() bool { return s.Phase == PhasePending || s.Phase == v1alpha1.PhaseReverting }

func (s Status) age(now time.Time) string {
	if s.Since.IsZero() {
		return "-"
	}
	return duration.HumanDuration(max(now.Sub(s.Since), 0))
}

var phaseColours = map[v1alpha1.Phase]colour{
	v1alpha1.PhaseDone: green, PhaseResumed: green, v1alpha1.PhaseReverting: cyan, v1alpha1.PhaseBlocked: red, PhaseFailed: red, PhaseDeleted: red,
	PhasePending: yellow, PhaseSkipped: yellow,
}

func (s Status) summary(age string) []span {
	spans := []span{text("%s: ", s.key()).in(bold), {string(s.Phase), phaseColours[s.Phase]}}
	if s.Step != "" {
		spans = append(spans, text(" at %s%s", s.Step, age))
	}
	if s.Message != "" {
		spans = append(spans, text(": %s", s.Message))
	}
	return spans
}

func (s Status) traffic() span {
	switch t := s.Traffic; {
	case t == nil && (s.running() || s.Phase == v1alpha1.PhaseBlocked):
		return text("unknown")
	case t == nil:
		return text("-")
	case t.Ready == 0:
		return text("DOWN: no endpoint").in(red)
	case t.Primary == 0 && t.Ready < t.Size:
		return text("reduced: %d of %d on the target", t.Ready, t.Size).in(yellow)
	case t.Primary > 0 && t.Primary < t.Ready && t.Ready < t.Size:
		return text("reduced: %d on the primary, %d on the target", t.Primary, t.Ready-t.Primary).in(yellow)
	case t.Primary > 0 && t.Primary < t.Ready:
		return text("safe: %d on the primary, %d on the target", t.Primary, t.Ready-t.Primary).in(green)
	case t.Primary > 0:
		return text("safe: %d on the primary", t.Ready).in(green)
	default:
		return text("safe: %d on the target", t.Ready).in(green)
	}
}

// status tells what a subject shows by itself.
func (s subject) status() Status {
	status := Status{Namespace: s.key.Namespace, Name: s.key.Name, Phase: PhaseUnguarded}
	receipt := s.receipt
	if s.plan != nil && s.plan.Status.Phase == v1alpha1.PhaseDone && !s.active() {
		receipt = s.plan.Status.Receipt
	}
	switch {
	case s.deleted:
		status.Phase, status.Message = PhaseDeleted, "it went without a hand-back. If its application is down, revert repair brings it back"
	case receipt != nil:
		status.Phase, status.Reason, status.Since, status.Receipt = v1alpha1.PhaseDone, v1alpha1.Reason(receipt.Outcome), receipt.At.Time, receipt
		status.Message = describe(receipt)
	case s.active() && (s.plan == nil || s.plan.Status.Phase != v1alpha1.PhaseReverting && s.plan.Status.Phase != v1alpha1.PhaseBlocked):
		status.Phase, status.Message = PhasePending, "waiting for a controller to begin"
		if s.canary != nil && kube.Deleting(s.canary) {
			status.Since = s.canary.DeletionTimestamp.Time
		}
	case s.plan != nil:
		stored := s.plan.Status
		status.Phase, status.Step, status.Reason, status.Message = stored.Phase, stored.Step, stored.Reason, stored.Message
		if stored.StepSince != nil {
			status.Since = stored.StepSince.Time
		}
		if stored.Message == "" && len(stored.Warnings) > 0 {
			status.Reason, status.Message = stored.Warnings[0].Reason, stored.Warnings[0].Message
		}
		if gap := decide.GuardGap(s.plan); gap != nil {
			status.Phase, status.Reason, status.Message = v1alpha1.PhaseBlocked, gap.Reason, gap.Message
		}
		if stored.Phase == "" {
			status.Phase = PhaseUnguarded
		}
	}
	return status
}

func describe(receipt *v1alpha1.Receipt) string {
	parts := []string{map[v1alpha1.Outcome]string{
		v1alpha1.OutcomeHandedBack: "handed back",
		v1alpha1.OutcomePreserved:  "the primary goes on serving, without an owner",
		v1alpha1.OutcomeReleased:   "released without waiting for the target",
		v1alpha1.OutcomeTargetGone: "the target is gone, so there was nothing to hand back",
	}[receipt.Outcome]}
	if receipt.Kept {
		parts = append(parts, "the Canary is kept, suspended")
	}
	if len(receipt.SetAside) > 0 {
		parts = append(parts, "set aside "+strings.Join(receipt.SetAside, ", "))
	}
	return strings.Join(parts, "; ")
}
