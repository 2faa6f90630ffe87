package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/canary-revert/revert/internal/preview"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/test/internal/sample"
)

func TestJobsPodSharesTheTargetsLabel(t *testing.T) {
	t.Parallel()
	besideAJob := func(t *testing.T, options ...option) *scenario {
		s := deploy(t, append(options, generatedService)...)
		pod := &corev1.Pod{ObjectMeta: s.Meta("migrate"), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "migrate", Image: "migrate:v1"}}}}
		pod.Labels = map[string]string{"app": sample.Name}
		s.register(pod)
		await(s, pod, "its start", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
		return s
	}
	t.Run("another label tells them apart", func(t *testing.T) {
		s := besideAJob(t, func(s *scenario) { s.deployment().Spec.Template.Labels["component"] = "server" })
		s.deleteCanary()
		assert.Equal(t, []string{sample.V1}, s.requireClean().Served)
		assert.Equal(t, map[string]string{"app": sample.Name, "component": "server"}, get(s, s.ServiceNamed(s.Apex())).Spec.Selector)
	})
	t.Run("no label does", func(t *testing.T) {
		s := besideAJob(t)
		s.assertFinds(s.forecast(0), preview.Warn, v1alpha1.ReasonSelectorTooBroad, "migrate")
		s.delete(s.Canary)
		s.must(s.AwaitCollected(t.Context()))
		s.requireWarned(v1alpha1.ReasonSelectorTooBroad)
	})
}

func TestExternalNameApex(t *testing.T) {
	s := deploy(t, func(s *scenario) {
		s.Service.Spec = corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "web.example.com"}
		s.appliedByKubectl(s.Service)
	})
	// Such a Service has no endpoints to observe.
	s.delete(s.Canary)
	s.must(s.AwaitCollected(t.Context()))

	damage, err := s.Damage(t.Context())
	s.must(err)
	assert.Empty(t, damage)
	assert.EqualValues(t, 2, sample.ReadyPods(get(s, s.Target)))
	assert.Equal(t, v1alpha1.OutcomeHandedBack, s.receipt().Outcome)
}

func TestHeadlessApexDrainsForTheTimeToLive(t *testing.T) {
	s := deploy(t, func(s *scenario) { s.Service.Spec.ClusterIP = corev1.ClusterIPNone })
	s.deleteCanary()
	assert.Contains(t, s.awaitWaiting(v1alpha1.PhaseReverting, v1alpha1.ReasonDraining).Status.Message, "30s")

	// The annotation wins over the time to live, and spares the test the wait.
	s.endDrain(s.Canary)
	s.requireClean()
}
