package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/test/internal/localcluster"
	"github.com/canary-revert/revert/test/internal/sample"
)

func TestIstioTrafficPolicy(t *testing.T) {
	s := deploy(t, through("istio"), mutualTLS)
	s.deleteCanary(foreground)
	s.requireClean()

	rules := kube.UnstructuredList(destinationRule)
	s.must(s.Client.List(t.Context(), rules, client.InNamespace(s.Namespace)))
	require.Len(t, rules.Items, 1)
	assert.Equal(t, map[string]any{"host": sample.Name, "trafficPolicy": map[string]any{"tls": map[string]any{"mode": "ISTIO_MUTUAL"}}}, rules.Items[0].Object["spec"])
}

func TestGatewayMustAcceptTheRoute(t *testing.T) {
	s := deploy(t, through("gatewayapi:v1"))
	accept := func() {
		route := get(s, s.route())
		route.Object["status"] = map[string]any{"parents": []any{map[string]any{
			"parentRef": map[string]any{"name": "edge"}, "controllerName": "example.com/gateway",
			"conditions": []any{map[string]any{
				"type": "Accepted", "status": "True", "reason": "Accepted", "message": "",
				"observedGeneration": route.GetGeneration(), "lastTransitionTime": "2026-01-01T00:00:00Z",
			}},
		}}}
		s.must(s.Client.Status().Update(t.Context(), route))
	}
	accept()
	s.deleteCanary()

	plan := s.awaitWaiting(v1alpha1.PhaseReverting, v1alpha1.ReasonRouteNotAccepted)
	assert.Contains(t, plan.Status.Message, "HTTPRoute/web")
	assert.Nil(t, plan.Status.TrafficMovedAt)
	accept()
	s.requireClean()
}

func TestRouteNeedsTheApex(t *testing.T) {
	s := deploy(t, through("gatewayapi:v1"))
	s.suspend()
	s.delete(s.Service)
	s.delete(s.Canary)
	s.awaitWaiting(v1alpha1.PhaseBlocked, v1alpha1.ReasonServiceMissing)
	assert.Contains(t, fmt.Sprint(get(s, s.route()).Object["spec"]), sample.Primary)

	s.create(sample.New(s.Client, s.Namespace).Service)
	s.must(s.AwaitCollected(t.Context()))
	s.observe()
	assert.Empty(t, s.stopObserving().Faults)
	s.requireRouteLeadsToApex()
}

func TestProviderIsDetected(t *testing.T) {
	s := describe(t, ownController, through("gatewayapi:v1"))
	s.must(s.Deploy(t.Context()))
	// As if Flagger's -mesh-provider had made the route, and ours were left at istio.
	update(s, s.Canary, func(canary *flaggerv1.Canary) { canary.Spec.Provider = "" })
	s.startController()
	s.awaitEvent(flaggerv1.CanaryKind, v1alpha1.ReasonProviderDetected, "istio", "gatewayapi:v1")
	s.awaitGuarded()

	s.deleteCanary(foreground)
	s.requireClean()
	s.requireRouteLeadsToApex()
}

// aimAtAnotherService makes the target unsupported. Flagger's CRD allows no other kind, but this pair is one that Flagger cannot route either.
func (s *scenario) aimAtAnotherService() {
	s.suspend()
	update(s, s.Canary, func(canary *flaggerv1.Canary) {
		canary.Spec.TargetRef, canary.Spec.Service.Name = flaggerv1.LocalObjectReference{APIVersion: "v1", Kind: "Service", Name: "other"}, sample.Name
	})
}

func TestUnsupportedTargetBlocks(t *testing.T) {
	s := deploy(t)
	s.aimAtAnotherService()
	s.deleteCanary()
	assert.Contains(t, s.awaitBlocked(v1alpha1.ReasonUnsupported), "cannot hand back a Service target")
	s.requirePrimaryServes()
}

// Flagger wrote traefik.containo.us before Traefik 3. No other test needs that CRD, so this one can install it late.
func TestCRDInstalledLater(t *testing.T) {
	s := deploy(t, through("traefik"))
	legacy := get(s, s.route())
	s.create(localcluster.StandIn{Group: "traefik.containo.us", Kind: "TraefikService", Plural: "traefikservices", Versions: []string{"v1alpha1"}}.Definition())

	legacy.SetAPIVersion("traefik.containo.us/v1alpha1")
	legacy.SetResourceVersion("")
	legacy.SetManagedFields(nil)
	legacy.SetOwnerReferences([]metav1.OwnerReference{*metav1.GetControllerOf(legacy)})
	require.Eventually(t, func() bool { return s.Client.Create(t.Context(), legacy) == nil }, time.Minute, time.Second)
	await(s, legacy, "its anchor", func(route *unstructured.Unstructured) bool { return len(route.GetOwnerReferences()) == 2 })

	s.routes[0].Kind = legacy.GroupVersionKind()
	s.deleteCanary()
	s.requireClean()
	s.requireRouteLeadsToApex()
}

func TestKumaRouteOfAnotherNamespaceIsLeftAlone(t *testing.T) {
	s := deploy(t, through("kuma"))
	s.suspend()
	update(s, s.route(), func(route *unstructured.Unstructured) {
		s.must(unstructured.SetNestedSlice(route.Object, []any{
			map[string]any{"match": map[string]any{"kuma.io/service": s.Apex() + "_elsewhere_svc_80"}},
		}, "spec", "destinations"))
	})
	before := get(s, s.route())
	s.routes = nil
	s.deleteCanary()
	// It is no longer this application's, but it still names its Services.
	s.awaitWaiting(v1alpha1.PhaseBlocked, v1alpha1.ReasonRouteNamesPrimary)
	s.annotate(s.Canary, v1alpha1.AcceptAnnotation, string(v1alpha1.ReasonRouteNamesPrimary))
	s.requireClean()
	assert.Equal(t, before, get(s, before))
}

func TestOwnerlessRouteGoesWithItsTarget(t *testing.T) {
	s := deploy(t, through("kuma"))
	s.delete(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}})
	s.awaitGone(s.route())
}

func TestRoutesInAnotherCluster(t *testing.T) {
	t.Parallel()
	// The suite's cluster plays the mesh's, for applications in a second one.
	apps := ownCluster(t, localcluster.Options{FlaggerArgs: []string{"-kubeconfig-service-mesh", cluster.Kubeconfig}})
	_, err := apps.StartController(t.Context(), "revert", binary, "--drain=2s", "--kubeconfig-service-mesh", cluster.ControllerKubeconfig)
	require.NoError(t, err)

	for name, c := range map[string]struct {
		provider   string
		targetGone bool
		// left lists the objects of these kinds that must be in the mesh's cluster at the end.
		left map[schema.GroupVersionKind][]string
	}{
		"istio":       {provider: "istio", left: map[schema.GroupVersionKind][]string{virtualService: {"web"}, destinationRule: nil}},
		"target gone": {provider: "istio", targetGone: true, left: map[schema.GroupVersionKind][]string{virtualService: nil, destinationRule: nil}},
		"gloo":        {provider: "gloo", left: map[schema.GroupVersionKind][]string{glooUpstream: {"$NAMESPACE-web-primaryupstream-80"}}},
		"nginx":       {provider: "nginx"},
	} {
		t.Run(name, func(t *testing.T) {
			s := describe(t, through(c.provider), weighted)
			mesh := &scenario{t: t, App: sample.New(cluster.Client, s.Namespace)}
			mesh.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}})
			route := s.route()
			s.cluster, s.Client, s.routes, s.provider.pointers = apps, apps.Client, nil, nil
			s.must(s.Deploy(t.Context()))
			s.awaitGuarded()
			s.shiftTraffic()

			if c.targetGone {
				s.delete(s.Target)
				s.delete(s.Canary)
				s.must(s.AwaitCollected(t.Context()))
			} else {
				s.deleteCanary(foreground)
				s.requireClean()
			}

			if c.provider == "nginx" {
				assert.Nil(t, get(s, route), "an Ingress stays with the application, but has no owner either")
			}
			for kind, want := range c.left {
				list := kube.UnstructuredList(kind)
				s.must(mesh.Client.List(t.Context(), list, client.InNamespace(s.Namespace)))
				var names []string
				for _, obj := range list.Items {
					names = append(names, strings.ReplaceAll(obj.GetName(), s.Namespace, "$NAMESPACE"))
					assert.NotRegexp(t, `web-(primary|canary)[\] ]`, fmt.Sprint(obj.Object["spec"]))
				}
				assert.Equal(t, want, names, kind.Kind)
			}
		})
	}
}
