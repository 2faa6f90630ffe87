package decide_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/canary-revert/revert/internal/decide"
	f "github.com/canary-revert/revert/internal/testonly/fixture"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

func TestSteadyFor(t *testing.T) {
	assert.Zero(t, decide.SteadyFor(nil))
	for setbacks, want := range map[v1alpha1.Setbacks]time.Duration{
		{Returns: 2, BrokenDrains: 2}: 0,
		{Returns: 3}:                  20 * time.Second,
		{BrokenDrains: 3}:             20 * time.Second,
		{Returns: 3, BrokenDrains: 5}: 80 * time.Second,
		{Returns: 8}:                  10 * time.Minute,
		{Returns: 1 << 30}:            10 * time.Minute,
	} {
		assert.Equal(t, want, decide.SteadyFor(&setbacks), "%+v", setbacks)
	}
}

func TestContestedUntil(t *testing.T) {
	redone := new(metav1.NewTime(f.Start))
	assert.Zero(t, decide.ContestedUntil(v1alpha1.Write{Undone: 2, RedoneAt: redone}))
	assert.Zero(t, decide.ContestedUntil(v1alpha1.Write{Undone: 3}))
	assert.Equal(t, f.Start.Add(20*time.Second), decide.ContestedUntil(v1alpha1.Write{Undone: 3, RedoneAt: redone}))
}

func TestLastWriter(t *testing.T) {
	ofStatus := manager("kube-controller-manager", "replicas", 0)
	ofStatus.Subresource = "status"
	managers := []metav1.ManagedFieldsEntry{
		manager("helm", "template", time.Hour), manager("flux", "replicas", time.Minute), manager("kubectl", "replicas", 2*time.Hour),
		manager(v1alpha1.FieldManager, "template", 0), ofStatus, {Manager: "timeless"},
	}
	for fields, want := range map[string]string{"": "flux", "template": "helm", "paused template": "helm", "paused": "unknown"} {
		assert.Equal(t, want, decide.LastWriter(managers, strings.Fields(fields)...), fields)
	}
}
