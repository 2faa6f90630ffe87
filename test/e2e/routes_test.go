package e2e

import (
	"maps"
	"slices"
	"strings"
	"testing"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	gatewayv1beta1 "github.com/fluxcd/flagger/pkg/apis/gatewayapi/v1beta1"
	istiov1beta1 "github.com/fluxcd/flagger/pkg/apis/istio/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/observer"
	"github.com/canary-revert/revert/internal/sample"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

const httpRoute = `
kind: HTTPRoute
metadata: {name: web}
spec:
  parentRefs: [{name: edge}]
  hostnames: [shop.example.com]
  rules:
    - matches: [{path: {type: PathPrefix, value: /cart}}]
      backendRefs: [{name: web, port: 80}]
      timeouts: {request: 3s}
    - backendRefs: [{name: web, port: 80}]`

// usersRoutes holds, for each provider, a route as the user would have written it.
var usersRoutes = map[string]string{
	"istio": `
apiVersion: networking.istio.io/v1beta1
kind: VirtualService
metadata: {name: web}
spec:
  hosts: [web, shop.example.com]
  exportTo: ["."]
  http:
    - match: [{uri: {prefix: /cart}}]
      route: [{destination: {host: web}}]
      timeout: 3s
    - route: [{destination: {host: web}}]`,
	"gatewayapi:v1":      "apiVersion: gateway.networking.k8s.io/v1" + httpRoute,
	"gatewayapi:v1beta1": "apiVersion: gateway.networking.k8s.io/v1beta1" + httpRoute,
}

func through(provider string) option {
	return func(s *scenario) {
		s.Canary.Spec.Provider = provider
		s.Canary.Spec.Service.Hosts = []string{"shop.example.com"}
		if strings.HasPrefix(provider, flaggerv1.GatewayAPIProvider) {
			s.Canary.Spec.Service.GatewayRefs = []gatewayv1beta1.ParentReference{{Name: "edge"}}
		}
		s.routeKinds = []schema.GroupVersionKind{s.object(usersRoutes[provider]).GroupVersionKind()}
	}
}

func usersRoute(s *scenario) {
	s.Others = append(s.Others, s.object(usersRoutes[s.Canary.Spec.Provider]))
}

// weighted gives a release 30% of the traffic, and never promotes it.
func weighted(s *scenario) {
	s.Canary.Spec.Analysis.Iterations, s.Canary.Spec.Analysis.StepWeight, s.Canary.Spec.Analysis.MaxWeight = 0, 30, 30
	s.Refuse(flaggerv1.ConfirmPromotionHook)
}

func (s *scenario) route() *unstructured.Unstructured {
	route := kube.Unstructured(s.routeKinds[0])
	route.SetNamespace(s.Namespace)
	route.SetName(s.Apex())
	return route
}

// shiftTraffic releases V2, and waits until the route sends it something.
func (s *scenario) shiftTraffic() {
	s.release(flaggerv1.CanaryPhaseProgressing, toV2)
	await(s, s.route(), "traffic for the canary", func(route *unstructured.Unstructured) bool {
		return observer.Backends(route, s.Apex())["web-canary"] > 0
	})
}

func (s *scenario) requireRouteLeadsToApex() *unstructured.Unstructured {
	s.t.Helper()
	route := get(s, s.route())
	require.NotNil(s.t, route)
	assert.Equal(s.t, map[string]int64{s.Apex(): 100}, observer.Backends(route, s.Apex()))
	assert.Empty(s.t, route.GetOwnerReferences())
	for key := range route.GetAnnotations() {
		assert.NotRegexp(s.t, "fluxcd|flagger", key)
	}
	return route
}

func TestRoutes(t *testing.T) {
	t.Parallel()
	for _, provider := range slices.Sorted(maps.Keys(usersRoutes)) {
		for _, owner := range []string{"own", "generated"} {
			for _, moment := range []string{"idle", "mid-rollout"} {
				t.Run(provider+"/"+owner+"/"+moment, func(t *testing.T) {
					options := []option{through(provider), weighted}
					if owner == "own" {
						options = append(options, usersRoute)
					}
					s := deploy(t, options...)
					before := get(s, s.route())
					if moment == "idle" {
						s.deleteCanary(foreground)
					} else {
						s.shiftTraffic()
						s.deleteCanary()
					}

					s.requireClean()
					route := s.requireRouteLeadsToApex()
					assert.Equal(t, before.GetUID(), route.GetUID())
					if owner == "own" {
						assert.Equal(t, s.Others[0].(*unstructured.Unstructured).Object["spec"], route.Object["spec"])
					}
				})
			}
		}
	}
}

func TestIstioTrafficPolicy(t *testing.T) {
	s := deploy(t, through("istio"), func(s *scenario) {
		s.Canary.Spec.Service.TrafficPolicy = &istiov1beta1.TrafficPolicy{TLS: &istiov1beta1.TLSSettings{Mode: "ISTIO_MUTUAL"}}
	})
	s.deleteCanary(foreground)
	s.requireClean()

	rules := kube.UnstructuredList(s.routeKinds[0].GroupVersion().WithKind("DestinationRule"))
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
	assert.EqualValues(t, 100, observer.Backends(get(s, s.route()), s.Apex())[sample.Primary])

	s.create(sample.New(s.Client, s.Namespace).Service)
	s.must(s.AwaitCollected(t.Context()))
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

func TestProviderThatIsNotBuiltBlocks(t *testing.T) {
	s := deploy(t)
	update(s, s.Canary, func(canary *flaggerv1.Canary) { canary.Spec.Provider, canary.Spec.Suspend = "contour", true })
	s.deleteCanary()
	assert.Contains(t, s.awaitBlocked(v1alpha1.ReasonUnsupported), "cannot hand back provider contour")
	s.requirePrimaryServes()
}
