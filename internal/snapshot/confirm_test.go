package snapshot_test

import (
	"testing"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
	f "github.com/canary-revert/revert/internal/testonly/fixture"
)

func touch(obj client.Object) { kube.Annotate(obj, "touched", "true") }

func TestConfirmNoticesEveryDecisiveChange(t *testing.T) {
	for _, obj := range []client.Object{
		&flaggerv1.Canary{ObjectMeta: f.Meta(f.Name)}, &appsv1.Deployment{ObjectMeta: f.Meta(f.Name)}, &appsv1.Deployment{ObjectMeta: f.Meta(f.Primary)},
		&corev1.Service{ObjectMeta: f.Meta(f.Name)}, f.VirtualService(f.Meta(f.Name)),
	} {
		cluster := f.New(t, f.Deleted, f.Istio(0))
		app := cluster.Observe()
		f.Update(cluster, obj.GetName(), obj, touch)
		err := cluster.Reader.Confirm(t.Context(), app)
		require.ErrorIs(t, err, kube.ErrStale, kube.Describe(obj))
		assert.ErrorContains(t, err, kube.Describe(obj)+":")
	}
}

func TestConfirmNoticesATargetThatComesOrGoes(t *testing.T) {
	target := &appsv1.Deployment{ObjectMeta: f.Meta(f.Name)}
	cluster := f.New(t, f.Deleted)
	present := cluster.Observe()
	require.NoError(t, cluster.Admin.Delete(t.Context(), target))
	require.ErrorIs(t, cluster.Reader.Confirm(t.Context(), present), kube.ErrStale)

	absent := cluster.Observe()
	require.NoError(t, cluster.Admin.Create(t.Context(), target))
	assert.ErrorIs(t, cluster.Reader.Confirm(t.Context(), absent), kube.ErrStale)
}

func TestConfirmAsksOnce(t *testing.T) {
	cluster := f.New(t, f.Deleted)
	app := cluster.Observe()
	require.NoError(t, cluster.Reader.Confirm(t.Context(), app))
	before := cluster.Requests
	require.NoError(t, cluster.Reader.Confirm(t.Context(), app))
	assert.Equal(t, before, cluster.Requests)
}

func TestConfirmLeavesWrittenObjectsToTheirWrites(t *testing.T) {
	cluster := f.New(t, f.Deleted)
	app := cluster.Observe()
	_, err := kube.Patch(t.Context(), cluster.Client, app.Apex, func() { touch(app.Apex) })
	require.NoError(t, err)

	cluster.Refuse(f.Reads("Service/web", f.ErrUnavailable), f.Reads("Deployment/web", f.ErrUnavailable))
	require.NoError(t, cluster.Reader.Confirm(t.Context(), app, app.TargetObject()))
	assert.ErrorIs(t, cluster.Reader.Confirm(t.Context(), app), f.ErrUnavailable)
}
