package scaler

import (
	"cmp"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

const hpaKind = "HorizontalPodAutoscaler"

// hpa is held by its minimum. Flagger never pauses one: it rests while its target has no pods.
type hpa struct {
	*autoscalingv2.HorizontalPodAutoscaler
}

func (h hpa) Object() client.Object    { return h.HorizontalPodAutoscaler }
func (h hpa) Maximum() (int32, string) { return h.Spec.MaxReplicas, "spec.maxReplicas" }
func (h hpa) Keeps(size int32) bool    { return ptr.Deref(h.Spec.MinReplicas, 1) >= size }
func (h hpa) heldAt() *int32           { return h.Spec.MinReplicas }
func (h hpa) holdAt(pods *int32)       { h.Spec.MinReplicas = pods }

func (h hpa) Minimum(hold *v1alpha1.Hold) int32 { return ptr.Deref(usersValue(h, hold), 1) }

func (h hpa) Scales() v1alpha1.Reference {
	return v1alpha1.Reference{Kind: h.Spec.ScaleTargetRef.Kind, Name: h.Spec.ScaleTargetRef.Name}
}

// rest has nothing to do: an HPA never starts a workload that has no pods.
func (hpa) rest() {}

func (h hpa) growth() *string {
	if behavior := h.Spec.Behavior; behavior != nil && behavior.ScaleUp != nil {
		return new(string(ptr.Deref(behavior.ScaleUp.SelectPolicy, autoscalingv2.MaxChangePolicySelect)))
	}
	return new("")
}

// stopGrowth leaves maxReplicas alone, which the size and the checks go by.
func (h hpa) stopGrowth() {
	h.Spec.Behavior = cmp.Or(h.Spec.Behavior, &autoscalingv2.HorizontalPodAutoscalerBehavior{})
	h.Spec.Behavior.ScaleUp = cmp.Or(h.Spec.Behavior.ScaleUp, &autoscalingv2.HPAScalingRules{})
	h.Spec.Behavior.ScaleUp.SelectPolicy = new(autoscalingv2.DisabledPolicySelect)
}

func (h hpa) allowGrowth(setting string) {
	switch {
	case *h.growth() != string(autoscalingv2.DisabledPolicySelect): // The user has set it since.
	// The API server has filled in the rest of the behavior, with defaults that differ from having none.
	case setting == "":
		h.Spec.Behavior = nil
	default:
		h.Spec.Behavior.ScaleUp.SelectPolicy = new(autoscalingv2.ScalingPolicySelect(setting))
	}
}
