package controller

import (
	"testing"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
	f "github.com/canary-revert/revert/internal/testonly/fixture"
)

func trimmed[T client.Object](t *testing.T, obj T) T {
	item, err := trim(obj.DeepCopyObject())
	require.NoError(t, err)
	return item.(T)
}

func bulky() metav1.ObjectMeta {
	return metav1.ObjectMeta{
		ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "kubectl"}},
		Annotations:   map[string]string{corev1.LastAppliedConfigAnnotation: "{}", "team": "shop"},
	}
}

func TestTrimKeepsTheLastAppliedSpecOnlyWhereItIsAnOriginal(t *testing.T) {
	for obj, want := range map[client.Object]string{
		&appsv1.Deployment{ObjectMeta: bulky()}: "",
		&appsv1.DaemonSet{ObjectMeta: bulky()}:  "",
		&flaggerv1.Canary{ObjectMeta: bulky()}:  "",
		&corev1.Service{ObjectMeta: bulky()}:    "{}",
		f.VirtualService(bulky()):               "{}",
	} {
		got := trimmed(t, obj)
		assert.Empty(t, got.GetManagedFields(), kube.Describe(obj))
		assert.Equal(t, map[string]string{corev1.LastAppliedConfigAnnotation: want, "team": "shop"}, got.GetAnnotations(), kube.Describe(obj))
	}
}

func TestTrimKeepsTheConditionsThatStepsRead(t *testing.T) {
	read := []appsv1.DeploymentCondition{{Type: appsv1.DeploymentAvailable}, {Type: appsv1.DeploymentReplicaFailure}}
	all := append([]appsv1.DeploymentCondition{{Type: appsv1.DeploymentProgressing}}, read...)
	assert.Equal(t, read, trimmed(t, &appsv1.Deployment{Status: appsv1.DeploymentStatus{Conditions: all}}).Status.Conditions)
}

func TestTrimmedSliceHasTheSameReadyPods(t *testing.T) {
	slice := &discoveryv1.EndpointSlice{ObjectMeta: f.Meta("api-x"), Endpoints: []discoveryv1.Endpoint{
		{Hostname: new("ready"), TargetRef: &corev1.ObjectReference{UID: "ready"}},
		{TargetRef: &corev1.ObjectReference{UID: "starting"}, Conditions: discoveryv1.EndpointConditions{Ready: new(false)}},
		{Hostname: new("no pod")},
	}}
	slice.Labels = map[string]string{discoveryv1.LabelServiceName: "api"}
	slice = trimmed(t, slice)
	assert.Nil(t, slice.Endpoints[0].Hostname)

	pods, err := kube.ReadyPods(t.Context(), f.New(t, f.With(slice)).Admin, f.Namespace, "api")
	require.NoError(t, err)
	assert.Equal(t, []types.UID{"ready"}, pods.UnsortedList())
}
