// Package ledger keeps a plan's status, and tells of it in events and logs.
package ledger

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

const maxMessageRunes = 1000

// Ledger writes the changes that its user makes to plan.Status.
type Ledger struct {
	// Step is the one that is running, if any. Events and logs carry it.
	Step string

	client   client.Client
	recorder record.EventRecorder
	canary   *flaggerv1.Canary
	plan     *v1alpha1.RevertPlan
	stored   *v1alpha1.RevertPlanStatus
}

// Open starts a ledger on a plan as it was read, and notes Flagger's status in it. Canary and recorder may be nil.
func Open(c client.Client, recorder record.EventRecorder, canary *flaggerv1.Canary, plan *v1alpha1.RevertPlan) *Ledger {
	l := &Ledger{client: c, recorder: recorder, canary: canary, plan: plan, stored: plan.Status.DeepCopy()}
	// Terminating erases the phase that tells a rejected revision from a promoted one.
	if canary != nil && (canary.Status.Phase != flaggerv1.CanaryPhaseTerminating || plan.Status.Canary == nil) {
		plan.Status.Canary = &v1alpha1.CanaryStatus{
			Phase:    string(canary.Status.Phase),
			Weight:   int32(canary.Status.CanaryWeight),
			Promoted: canary.Status.LastPromotedSpec != "",
		}
	}
	return l
}

// Save stores the status if it changed, and then announces new warnings. It fails with a conflict
// unless the plan was current, so what was decided from a stale plan is never acted on.
func (l *Ledger) Save(ctx context.Context) error {
	wanted, announced := l.plan.Status, l.stored.Warnings
	l.plan.Status = *l.stored.DeepCopy()
	if _, err := kube.PatchStatus(ctx, l.client, l.plan, func() { l.plan.Status = wanted }); err != nil {
		return err
	}
	l.stored = l.plan.Status.DeepCopy()
	for _, warning := range l.stored.Warnings {
		if !slices.Contains(announced, warning) {
			l.Warn(ctx, warning.Reason, "%s", warning.Message)
		}
	}
	return nil
}

// Stored is the status as the cluster has it.
func (l *Ledger) Stored() v1alpha1.RevertPlanStatus { return *l.stored }

// Record is Save for what a later pass depends on. It writes nothing if only the report has changed.
func (l *Ledger) Record(ctx context.Context) error {
	if equality.Semantic.DeepEqual(withoutReport(l.plan.Status), withoutReport(*l.stored)) {
		return nil
	}
	return l.Save(ctx)
}

func withoutReport(status v1alpha1.RevertPlanStatus) v1alpha1.RevertPlanStatus {
	status.Phase, status.Step, status.Reason, status.Message = "", "", "", ""
	status.StepSince, status.Conditions, status.Waits = nil, nil, nil
	return status
}

// Report notes where the hand-back stands, for Save to store.
func (l *Ledger) Report(now time.Time, phase v1alpha1.Phase, step string, reason v1alpha1.Reason, message string) {
	status := &l.plan.Status
	if status.Step != step || status.StepSince == nil {
		status.StepSince = new(metav1.NewMicroTime(now))
	}
	status.Phase, status.Step, status.Reason, status.Message = phase, step, reason, Printable(message)

	for condition, during := range map[string]v1alpha1.Phase{
		v1alpha1.ConditionReconciling: v1alpha1.PhaseReverting,
		v1alpha1.ConditionStalled:     v1alpha1.PhaseBlocked,
	} {
		if phase != during {
			meta.RemoveStatusCondition(&status.Conditions, condition)
			continue
		}
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: condition, Status: metav1.ConditionTrue, Reason: string(reason), Message: status.Message, LastTransitionTime: metav1.NewTime(now),
		})
	}
}

// Edit patches the plan's metadata or spec. The server's reply would otherwise replace status that is not saved yet.
func (l *Ledger) Edit(ctx context.Context, edit func()) error {
	unsaved := l.plan.Status.DeepCopy()
	_, err := kube.Patch(ctx, l.client, l.plan, edit)
	l.plan.Status = *unsaved
	return err
}

// Tell sends an event to the Canary and the plan, and logs it.
func (l *Ledger) Tell(ctx context.Context, reason v1alpha1.Reason, format string, args ...any) {
	l.emit(ctx, corev1.EventTypeNormal, reason, fmt.Sprintf(format, args...))
}

// Warn is Tell for a problem.
func (l *Ledger) Warn(ctx context.Context, reason v1alpha1.Reason, format string, args ...any) {
	l.emit(ctx, corev1.EventTypeWarning, reason, fmt.Sprintf(format, args...))
}

func (l *Ledger) emit(ctx context.Context, severity string, reason v1alpha1.Reason, message string) {
	message = Printable(message)
	logger := log.FromContext(ctx).WithValues("reason", reason, "type", severity)
	var annotations map[string]string
	if l.Step != "" {
		logger, annotations = logger.WithValues("step", l.Step), map[string]string{v1alpha1.StepAnnotation: l.Step}
	}
	logger.Info(message)
	if l.recorder == nil {
		return
	}
	l.recorder.AnnotatedEventf(l.plan, annotations, severity, string(reason), "%s", message)
	if l.canary != nil {
		l.recorder.AnnotatedEventf(l.canary, annotations, severity, string(reason), "%s", message)
	}
}

// Printable makes one line of bounded length out of a message that quotes text from the cluster.
func Printable(message string) string {
	runes := []rune(OneLine(message))
	if len(runes) > maxMessageRunes {
		return string(runes[:maxMessageRunes]) + "..."
	}
	return string(runes)
}

// OneLine replaces by a space whatever a terminal would obey instead of showing.
func OneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}
