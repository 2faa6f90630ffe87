package recorder

import (
	"context"
	"fmt"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/canary-revert/revert/internal/printable"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// Tell sends an event to the Canary and the plan, and logs it.
func (r *Recorder) Tell(ctx context.Context, reason v1alpha1.Reason, format string, args ...any) {
	r.emit(ctx, r.canary, corev1.EventTypeNormal, reason, fmt.Sprintf(format, args...))
}

// TellSuccessor is Tell for the Canary that takes over from the plan's own.
func (r *Recorder) TellSuccessor(ctx context.Context, successor *flaggerv1.Canary, reason v1alpha1.Reason, format string, args ...any) {
	r.emit(ctx, successor, corev1.EventTypeNormal, reason, fmt.Sprintf(format, args...))
}

// Warn is Tell for a problem.
func (r *Recorder) Warn(ctx context.Context, reason v1alpha1.Reason, format string, args ...any) {
	r.emit(ctx, r.canary, corev1.EventTypeWarning, reason, fmt.Sprintf(format, args...))
}

func (r *Recorder) emit(ctx context.Context, canary *flaggerv1.Canary, severity string, reason v1alpha1.Reason, message string) {
	message = printable.Message(message)
	logger := log.FromContext(ctx).WithValues("reason", reason, "type", severity)
	var annotations map[string]string
	if r.Step != "" {
		logger, annotations = logger.WithValues("step", r.Step), map[string]string{v1alpha1.StepAnnotation: r.Step}
	}
	logger.Info(message)
	if r.events == nil {
		return
	}
	if !r.Draft() {
		r.events.AnnotatedEventf(r.plan, annotations, severity, string(reason), "%s", message)
	}
	if canary != nil {
		r.events.AnnotatedEventf(canary, annotations, severity, string(reason), "%s", message)
	}
}
