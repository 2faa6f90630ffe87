package scaler

import (
	"testing"

	"github.com/stretchr/testify/assert"
	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

func TestPinLeavesNoTrace(t *testing.T) {
	for name, behavior := range map[string]*autoscalingv2.HorizontalPodAutoscalerBehavior{
		"no behavior":         nil,
		"the user's own":      {ScaleUp: &autoscalingv2.HPAScalingRules{SelectPolicy: new(autoscalingv2.MinChangePolicySelect), StabilizationWindowSeconds: new(int32(9))}},
		"one that never grew": {ScaleUp: &autoscalingv2.HPAScalingRules{SelectPolicy: new(autoscalingv2.DisabledPolicySelect)}},
	} {
		t.Run(name, func(t *testing.T) {
			s := hpaWithMinimum(3)
			s.Spec.Behavior = behavior
			before := s.Spec.DeepCopy()

			var record *v1alpha1.Hold
			for _, size := range []int32{1, 2, 4} {
				record = PlanPin(s, record, size)
				Pin(s, size)
				assert.Equal(t, size, *s.Spec.MinReplicas)
				assert.Equal(t, autoscalingv2.DisabledPolicySelect, *s.Spec.Behavior.ScaleUp.SelectPolicy)
			}
			Unpin(s, record)
			assert.Equal(t, before.Behavior, s.Spec.Behavior)
			assert.EqualValues(t, 4, *s.Spec.MinReplicas, "it is still held")
			Lift(s, record)
			assert.Equal(t, *before, s.Spec)
		})
	}
}

func TestRestingScaledObjectIsPausedUntilItIsHeldAndLifted(t *testing.T) {
	s := New("ScaledObject")
	record := PlanPin(s, nil, 3)
	Pin(s, 3)
	Rest(s, record)
	assert.Equal(t, map[string]string{pausedReplicas: "0"}, s.Object().GetAnnotations())

	Lift(s, hold(s, nil, 2))
	assert.Empty(t, s.Object().GetAnnotations())
}
