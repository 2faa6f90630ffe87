package revert

import (
	"math"
	"time"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// NewPlan returns the plan for a Canary, ready to be created. It has no owner, since it must outlive the Canary.
func NewPlan(canary *flaggerv1.Canary) *v1alpha1.RevertPlan {
	apex, _, _ := canary.GetServiceNames()
	plan := &v1alpha1.RevertPlan{
		ObjectMeta: metav1.ObjectMeta{Namespace: canary.Namespace, Name: canary.Name, Annotations: policy.Steering(canary.Annotations)},
		Spec: v1alpha1.RevertPlanSpec{
			CanaryUID:               canary.UID,
			Target:                  v1alpha1.Reference(canary.Spec.TargetRef),
			Service:                 apex,
			Port:                    canary.Spec.Service.Port,
			Provider:                canary.Spec.Provider,
			ProgressDeadlineSeconds: int32(canary.GetProgressDeadlineSeconds()),
			LongestRunSeconds:       int32(min(math.Ceil(longestRun(canary.GetAnalysis())), math.MaxInt32)),
		},
	}
	if ref := canary.Spec.AutoscalerRef; ref != nil {
		plan.Spec.Autoscaler = &v1alpha1.Reference{APIVersion: ref.APIVersion, Kind: ref.Kind, Name: ref.Name}
	}
	if ref := canary.Spec.IngressRef; ref != nil {
		plan.Spec.Ingress = ref.Name
	}
	if ref := canary.Spec.RouteRef; ref != nil {
		plan.Spec.Route = ref.Name
	}
	return plan
}

// What Flagger allows each part of a run, in seconds.
const (
	// runOverhead covers a run's own API requests.
	runOverhead        = 5
	defaultHookTimeout = 10
	slowestMetricQuery = 15
	alertTimeout       = 5
	maxRetryDelay      = 30
	// messagesPerRun is how many events or alerts a run can send before its last write.
	messagesPerRun = 4
)

// longestRun bounds, in seconds, how long a run of Flagger's that has just begun can go on writing.
func longestRun(analysis *flaggerv1.CanaryAnalysis) float64 {
	if analysis == nil {
		return runOverhead
	}
	total := float64(runOverhead + slowestMetricQuery*len(analysis.Metrics) + alertTimeout*messagesPerRun*len(analysis.Alerts))
	for _, hook := range analysis.Webhooks {
		switch hook.Type {
		case flaggerv1.PostRolloutHook: // It comes after the last write.
		case flaggerv1.EventHook:
			total += longestCall(hook) * float64(messagesPerRun+len(analysis.Webhooks))
		default:
			total += longestCall(hook)
		}
	}
	return total
}

func longestCall(hook flaggerv1.CanaryWebhook) float64 {
	timeout := float64(defaultHookTimeout)
	if parsed, err := time.ParseDuration(hook.Timeout); err == nil && parsed > 0 {
		timeout = parsed.Seconds()
	}
	// The delay between attempts doubles from one second up to its cap.
	total, retries := timeout, float64(max(hook.Retries, 0))
	for delay := 1.0; retries > 0 && delay < maxRetryDelay; delay *= 2 {
		total += delay + timeout
		retries--
	}
	return total + retries*(maxRetryDelay+timeout)
}
