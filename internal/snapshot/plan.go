package snapshot

import (
	"math"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/canary-revert/revert/internal/flagger"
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
			LongestRunSeconds:       int32(min(math.Ceil(flagger.LongestRun(canary.GetAnalysis())), math.MaxInt32)),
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
