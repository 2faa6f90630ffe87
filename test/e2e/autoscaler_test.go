package e2e

import (
	"testing"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/test/internal/sample"
)

const pausedReplicas = "autoscaling.keda.sh/paused-replicas"

func (s *scenario) hpa(name string) *autoscalingv2.HorizontalPodAutoscaler {
	return &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: s.Meta(name)}
}

// withHPA lets the target run from 1 to most pods. The primary runs at least least, and no more than the target may unless that is fewer.
func withHPA(least, most int32) option {
	return func(s *scenario) {
		hpa := s.hpa("scale")
		hpa.Spec = autoscalingv2.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: sample.Name},
			MinReplicas:    new(int32(1)), MaxReplicas: most,
		}
		s.Others = append(s.Others, hpa)
		s.Canary.Spec.AutoscalerRef = &flaggerv1.AutoscalerReference{
			APIVersion: "autoscaling/v2", Kind: "HorizontalPodAutoscaler", Name: hpa.Name,
			PrimaryScalerReplicas: &flaggerv1.ScalerReplicas{MinReplicas: &least, MaxReplicas: new(max(least, most))},
		}
	}
}

func (s *scenario) scaledObject() *unstructured.Unstructured {
	return s.object(`
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: scale}
spec:
  scaleTargetRef: {name: web}
  minReplicaCount: 1
  maxReplicaCount: 8
  triggers: [{type: cpu, metadata: {value: "60"}}]`)
}

func withScaledObject(s *scenario) {
	s.Others = append(s.Others, s.scaledObject())
	s.Canary.Spec.AutoscalerRef = &flaggerv1.AutoscalerReference{APIVersion: "keda.sh/v1alpha1", Kind: "ScaledObject", Name: "scale"}
}

// assertHeld and assertLifted are for an HPA that withHPA has made, or Flagger's copy of one with a minimum of 1.
func (s *scenario) assertHeld(name string) {
	s.t.Helper()
	spec := get(s, s.hpa(name)).Spec
	assert.EqualValues(s.t, 1, *spec.MinReplicas)
	if assert.NotNil(s.t, spec.Behavior) {
		assert.Equal(s.t, autoscalingv2.DisabledPolicySelect, *spec.Behavior.ScaleDown.SelectPolicy)
	}
}

func (s *scenario) assertLifted(name string) {
	s.t.Helper()
	spec := get(s, s.hpa(name)).Spec
	assert.EqualValues(s.t, 1, *spec.MinReplicas)
	assert.Nil(s.t, spec.Behavior)
}

func (s *scenario) awaitPrimaryPods(pods int32) {
	await(s, s.Primary(), "ready pods", func(primary client.Object) bool { return sample.ReadyPods(primary) == pods })
}

func TestHPA(t *testing.T) {
	s := deploy(t, withHPA(4, 8), longDrain)
	s.awaitPrimaryPods(4)
	before := get(s, s.hpa("scale"))
	s.deleteCanary(foreground)

	s.awaitWaiting(v1alpha1.PhaseReverting, v1alpha1.ReasonDraining)
	s.assertHeld("scale")
	assert.NotNil(t, get(s, s.hpa("scale-primary")))

	s.endDrain(s.Canary)
	assert.Len(t, s.requireClean().Final, 4)
	assert.Equal(t, before.Spec, get(s, before).Spec)
	assert.Nil(t, get(s, s.hpa("scale-primary")))
}

func TestHPAThatTheCanaryDoesNotName(t *testing.T) {
	s := deploy(t, withHPA(2, 8), func(s *scenario) { s.Canary.Spec.AutoscalerRef = nil })
	s.deleteCanary()
	s.requireClean()
	s.awaitEvent(flaggerv1.CanaryKind, v1alpha1.ReasonAutoscalerHeld, "HorizontalPodAutoscaler/scale", "2 pods")
	s.awaitEvent(flaggerv1.CanaryKind, v1alpha1.ReasonDraining, "settle for 8s")
	s.assertLifted("scale")
}

func TestHPAIsTooSmall(t *testing.T) {
	s := deploy(t, withHPA(6, 2))
	s.awaitPrimaryPods(6)
	s.deleteCanary()

	message := s.awaitBlocked(v1alpha1.ReasonAutoscalerTooSmall)
	assert.Contains(t, message, "maxReplicas")
	assert.Contains(t, message, "HorizontalPodAutoscaler/scale")

	table, err := s.kubectl(t.Context(), "get", "revertplans")
	s.must(err)
	assert.Regexp(t, `^NAME +PHASE +STEP +CAUSE +AGE\nweb +Blocked +scaler +the primary runs 6 pods.* \d+[smh]`, table)

	update(s, s.hpa("scale"), func(hpa *autoscalingv2.HorizontalPodAutoscaler) { hpa.Spec.MaxReplicas = 6 })
	assert.Len(t, s.requireClean().Final, 6)
	hpa := get(s, s.hpa("scale"))
	assert.EqualValues(t, 1, *hpa.Spec.MinReplicas)
	assert.EqualValues(t, 6, hpa.Spec.MaxReplicas)
}

func TestPausedScaledObject(t *testing.T) {
	s := deploy(t, withScaledObject, replicas(3), longDrain)
	paused := get(s, s.scaledObject())
	assert.Equal(t, "0", paused.GetAnnotations()[pausedReplicas])
	s.deleteCanary()

	s.awaitWaiting(v1alpha1.PhaseReverting, v1alpha1.ReasonDraining)
	assert.Equal(t, "3", get(s, paused).GetAnnotations()[pausedReplicas])

	s.endDrain(s.Canary)
	s.requireClean()
	assert.NotContains(t, get(s, paused).GetAnnotations(), pausedReplicas)
	assert.Equal(t, paused.Object["spec"], get(s, paused).Object["spec"])

	paused.SetName("scale-primary")
	assert.Nil(t, get(s, paused))
}

func TestScaledObjectDeletedFirst(t *testing.T) {
	s := deploy(t, withScaledObject, replicas(3))
	s.delete(s.scaledObject())
	s.deleteCanary()
	s.awaitBlocked(v1alpha1.ReasonAutoscalerMissing)
	s.annotate(s.Canary, v1alpha1.AcceptAnnotation, string(v1alpha1.ReasonAutoscalerMissing))
	s.requireClean()
	assert.EqualValues(t, 3, *get(s, s.Target).(*appsv1.Deployment).Spec.Replicas)
}
