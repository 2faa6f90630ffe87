package e2e

import (
	"fmt"
	"strings"
	"testing"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	gatewayv1beta1 "github.com/fluxcd/flagger/pkg/apis/gatewayapi/v1beta1"
	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/canary-revert/revert/test/internal/sample"
)

func TestProviderWasChanged(t *testing.T) {
	t.Parallel()
	toKubernetes := func(canary *flaggerv1.Canary) { canary.Spec.Provider = flaggerv1.KubernetesProvider }
	t.Run("plain deletion", func(t *testing.T) {
		s := deploy(t, through("istio"))
		update(s, s.Canary, toKubernetes)
		s.deleteCanary()
		s.requireClean()
		s.requireRouteLeadsToApex()
	})
	t.Run("foreground deletion", func(t *testing.T) {
		s := deploy(t, through("istio"))
		s.awaitAnchored(s.route())
		update(s, s.Canary, toKubernetes)
		s.deleteCanary(foreground)
		s.requireClean()
		s.requireRouteLeadsToApex()
	})
	t.Run("before the controller came", func(t *testing.T) {
		s := describe(t, ownController, through("istio"))
		s.must(s.Deploy(t.Context()))
		update(s, s.Canary, toKubernetes)
		s.startController()
		s.awaitGuarded()
		s.deleteCanary()
		s.requireClean()
		s.requireRouteLeadsToApex()
	})
}

func TestUsersRouteUnderTheWrongMeshProvider(t *testing.T) {
	s := describe(t, ownController, through("gatewayapi:v1"), usersRoute)
	s.must(s.Deploy(t.Context()))
	// This is how it looks when Flagger's -mesh-provider took the route over. No owner reference tells of it.
	update(s, s.Canary, func(canary *flaggerv1.Canary) { canary.Spec.Provider = "" })
	s.startController("--mesh-provider=istio")
	s.awaitGuarded()

	s.deleteCanary()
	s.requireClean()
	s.requireRouteLeadsToApex()
}

func TestServiceNameWasChanged(t *testing.T) {
	s := deploy(t)
	s.Canary.Spec.Service.Name = "shop"
	update(s, s.Canary, func(canary *flaggerv1.Canary) { canary.Spec.Service.Name = "shop" })
	s.awaitEndpoints("shop", sample.Primary)
	s.awaitGuarded()
	requireFormerOnTarget := s.observeService(sample.Name)

	s.deleteCanary()
	s.requireClean()
	requireFormerOnTarget()
	s.awaitGone(s.ServiceNamed("web-primary"), s.ServiceNamed("web-canary"))
}

func TestTwoCanariesOnOneDeployment(t *testing.T) {
	s := deploy(t)
	second := &scenario{t: t, cluster: s.cluster, App: sample.New(s.Client, s.Namespace)}
	second.Target, second.Service = s.Target, nil
	second.Canary.Name, second.Canary.Spec.Service.Name = "admin", "admin"
	s.create(second.Canary)
	second.awaitPhase(flaggerv1.CanaryPhaseInitialized)
	second.awaitGuarded()
	requireSecondOnTarget := s.observeService("admin")

	s.deleteCanary()
	s.awaitGone(s.Canary)
	s.delete(second.Canary)
	s.must(second.AwaitCollected(t.Context()))
	s.requireClean()
	requireSecondOnTarget()
}

func TestTargetRefNamesNothing(t *testing.T) {
	s := deploy(t)
	update(s, s.Canary, func(canary *flaggerv1.Canary) { canary.Spec.TargetRef.Name = "wbe" })
	s.deleteCanary()
	s.requireClean()
}

func TestHostAndGatewayAddedAfterTheTakeover(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		// These are the fields of the route's spec.
		rules, hosts, gateways string
		addGateway             func(*flaggerv1.CanaryService)
	}{
		"istio": {"http", "hosts", "gateways", func(service *flaggerv1.CanaryService) { service.Gateways = append(service.Gateways, "partners") }},
		"gatewayapi:v1": {"rules", "hostnames", "parentRefs", func(service *flaggerv1.CanaryService) {
			service.GatewayRefs = append(service.GatewayRefs, gatewayv1beta1.ParentReference{Name: "partners"})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			var original *unstructured.Unstructured
			s := deploy(t, through(name), func(s *scenario) {
				original = s.object(s.provider.route)
				if name == "istio" {
					s.Canary.Spec.Service.Gateways = []string{"edge"}
					s.must(unstructured.SetNestedStringSlice(original.Object, []string{"edge"}, "spec", "gateways"))
				}
				s.appliedByKubectl(original)
				s.Others = append(s.Others, original)
			})
			field := func(route *unstructured.Unstructured, key string) []any {
				values, _, err := unstructured.NestedSlice(route.Object, "spec", key)
				s.must(err)
				return values
			}
			update(s, s.Canary, func(canary *flaggerv1.Canary) {
				canary.Spec.Service.Hosts = append(canary.Spec.Service.Hosts, "new.example.com")
				c.addGateway(&canary.Spec.Service)
			})
			routing := await(s, s.route(), "the new gateway", func(route *unstructured.Unstructured) bool {
				return strings.Contains(fmt.Sprint(field(route, c.gateways)), "partners")
			})

			s.deleteCanary()
			s.requireClean()
			restored := s.requireRouteLeadsToApex()
			assert.Equal(t, field(original, c.rules), field(restored, c.rules))
			assert.Subset(t, field(restored, c.hosts), append(field(original, c.hosts), "new.example.com"))
			assert.ElementsMatch(t, field(routing, c.gateways), field(restored, c.gateways))
		})
	}
}
