package e2e

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/test/internal/sample"
)

// firstWrite watches an object for the first write that meets a condition. The function that it returns gives that write's
// resource version. One etcd numbers all writes, so those of different objects can be compared.
func (s *scenario) firstWrite(like client.Object, what string, met func(*unstructured.Unstructured) bool) (version func() uint64) {
	s.t.Helper()
	kind, named := kube.KindOf(like), fields.OneTermEqualSelector(metav1.ObjectNameField, like.GetName())
	list := kube.UnstructuredList(kind)
	s.must(s.Client.List(s.t.Context(), list, &client.ListOptions{Namespace: s.Namespace, FieldSelector: named}))
	watcher, err := watchtools.NewRetryWatcherWithContext(s.t.Context(), list.GetResourceVersion(), &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
			return s.Client.Watch(ctx, kube.UnstructuredList(kind), &client.ListOptions{Namespace: s.Namespace, FieldSelector: named, Raw: &raw})
		},
	})
	s.must(err)

	var first atomic.Pointer[string]
	var watching sync.WaitGroup
	s.t.Cleanup(watching.Wait)
	watching.Go(func() {
		for event := range watcher.ResultChan() {
			if obj, is := event.Object.(*unstructured.Unstructured); is && met(obj) {
				first.CompareAndSwap(nil, new(obj.GetResourceVersion()))
			}
		}
	})
	return func() uint64 {
		s.t.Helper()
		require.Eventually(s.t, func() bool { return first.Load() != nil }, time.Minute, 100*time.Millisecond, "%s never got %s", kube.Describe(like), what)
		number, err := strconv.ParseUint(*first.Load(), 10, 64)
		s.must(err)
		return number
	}
}

func TestContoursProtocolReachesTheApexFirst(t *testing.T) {
	const h2c = "projectcontour.io/upstream-protocol.h2c"
	s := deploy(t, generatedService, through("contour"), func(s *scenario) {
		s.Canary.Spec.Service.Primary = &flaggerv1.CustomMetadata{Annotations: map[string]string{h2c: "80"}}
	})
	apex := s.ServiceNamed(s.Apex())
	annotatedAt := s.firstWrite(apex, "the protocol", func(apex *unstructured.Unstructured) bool { return apex.GetAnnotations()[h2c] == "80" })
	movedAt := s.firstWrite(s.route(), "another backend", func(route *unstructured.Unstructured) bool {
		return !strings.Contains(fmt.Sprint(route.Object["spec"]), sample.Primary)
	})

	s.deleteCanary()
	s.requireClean()
	s.requireRouteLeadsToApex()
	require.Equal(t, "80", get(s, apex).Annotations[h2c])
	assert.Less(t, annotatedAt(), movedAt())
}

func TestReloadersRestartIsNoRevision(t *testing.T) {
	s := deploy(t)
	s.keepApplying("kustomize-controller", sample.V1)()
	update(s, s.Primary().(*appsv1.Deployment), func(primary *appsv1.Deployment) {
		container := &primary.Spec.Template.Spec.Containers[0]
		container.Env = append(container.Env, corev1.EnvVar{Name: "STAKATER_SETTINGS_CONFIGMAP", Value: "0a4d55a8"})
	})
	s.awaitRolledOut(s.Primary())
	s.awaitEndpoints(s.Apex(), sample.Primary)

	s.deleteCanary()
	s.requireClean()
	assert.Empty(t, s.receipt().SetAside)
}

func TestAPISIXLeftAnOldObservedGeneration(t *testing.T) {
	s := deploy(t, through("apisix"))
	users := s.object(apisixRoute("edge"))
	update(s, users, func(route *unstructured.Unstructured) {
		s.must(unstructured.SetNestedField(route.Object, "apisix", "spec", "ingressClassName"))
	})
	users = get(s, users)
	require.EqualValues(t, 2, users.GetGeneration())
	users.Object["status"] = map[string]any{"conditions": []any{map[string]any{
		"type": "ResourcesAvailable", "status": "True", "reason": "ResourcesSynced", "message": "Sync Successfully",
		"observedGeneration": int64(1), "lastTransitionTime": "2026-01-01T00:00:00Z",
	}}}
	s.must(s.Client.Status().Update(t.Context(), users))

	s.deleteCanary()
	s.requireClean()
	assert.Nil(t, get(s, s.route()))
}

func TestKumaRouteWithAnOwnerGoesWithItsTarget(t *testing.T) {
	s := deploy(t, through("kuma"))
	// Kuma makes the Mesh an owner. Any object without a namespace can play it.
	mesh := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}}
	s.register(mesh)
	update(s, s.route(), func(route *unstructured.Unstructured) {
		route.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole", Name: mesh.Name, UID: mesh.UID}})
	})

	s.delete(s.Target)
	s.delete(s.Canary)
	s.must(s.AwaitCollected(t.Context()))
	assert.Nil(t, get(s, s.route()))
}

func TestAutoscalerRefNamesKEDAsHPA(t *testing.T) {
	s := deploy(t, withHPA(3, 8), longDrain)
	scaler := s.scaledObject()
	s.create(scaler)
	update(s, s.hpa("scale"), func(hpa *autoscalingv2.HorizontalPodAutoscaler) {
		hpa.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(scaler, scaler.GroupVersionKind())}
	})
	s.awaitPrimaryPods(3)
	before := get(s, s.hpa("scale"))
	// KEDA would undo any write to its HPA.
	assertUntouched := func() {
		t.Helper()
		hpa := get(s, before)
		assert.Equal(t, before.Spec, hpa.Spec)
		for _, entry := range hpa.ManagedFields {
			assert.NotEqual(t, v1alpha1.FieldManager, entry.Manager)
		}
	}

	s.deleteCanary()
	s.awaitDrain()
	assert.Equal(t, "3", get(s, scaler).GetAnnotations()[pausedReplicas])
	assertUntouched()

	s.endDrain(s.Canary)
	s.requireClean()
	assert.NotContains(t, get(s, scaler).GetAnnotations(), pausedReplicas)
	assertUntouched()
}
