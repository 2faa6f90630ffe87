package kube_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/canary-revert/revert/internal/kube"
	f "github.com/canary-revert/revert/internal/testonly/fixture"
)

func TestPatchSendsOnlyAChangeToACurrentObject(t *testing.T) {
	cluster := f.New(t)
	apex := f.Get(cluster, f.Name, &corev1.Service{})
	outdated := apex.DeepCopy()
	for _, want := range []bool{true, false} {
		changed, err := kube.Patch(t.Context(), cluster.Client, apex, func() { apex.Spec.Selector["app"] = f.Name })
		require.NoError(t, err)
		assert.Equal(t, want, changed)
		assert.Equal(t, 1, cluster.Writes)
	}

	_, err := kube.Patch(t.Context(), cluster.Client, outdated, func() { outdated.Spec.Selector["app"] = "other" })
	assert.True(t, kube.Stale(err))
	assert.Equal(t, f.Primary, outdated.Spec.Selector["app"], "a failed write must leave no trace")
}

func TestDeleteSparesAnObjectThatHasChanged(t *testing.T) {
	cluster := f.New(t)
	read := f.Get(cluster, f.Primary, &corev1.Service{})
	f.Update(cluster, f.Primary, &corev1.Service{}, func(service *corev1.Service) { service.OwnerReferences = nil })
	assert.True(t, kube.Stale(kube.Delete(t.Context(), cluster.Client, read)))

	current := f.Get(cluster, f.Primary, &corev1.Service{})
	require.NotNil(t, current)
	for range 2 {
		require.NoError(t, kube.Delete(t.Context(), cluster.Client, current))
		assert.Nil(t, f.Get(cluster, f.Primary, &corev1.Service{}))
	}
}
