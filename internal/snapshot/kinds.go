package snapshot

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/mesh"
	"github.com/canary-revert/revert/pkg/scaler"
)

// This file names the kinds that are listed. The chart must allow each, and docs/security.md says why.

type kinds = []schema.GroupVersionKind

func versions(group, kind string, versions ...string) (all kinds) {
	for _, version := range versions {
		all = append(all, schema.GroupVersionKind{Group: group, Version: version, Kind: kind})
	}
	return all
}

const gatewayAPI = "gateway.networking.k8s.io"

var (
	services    = corev1.SchemeGroupVersion.WithKind(serviceKind)
	workloads   = kinds{appsv1.SchemeGroupVersion.WithKind("Deployment"), appsv1.SchemeGroupVersion.WithKind("DaemonSet")}
	autoscalers = kinds{kube.KindOf(scaler.New("HorizontalPodAutoscaler").Object()), kube.KindOf(scaler.New("ScaledObject").Object())}

	networkPolicies       = versions("networking.k8s.io", "NetworkPolicy", "v1")
	authorizationPolicies = versions("security.istio.io", "AuthorizationPolicy", "v1beta1")
	disruptionBudgets     = versions("policy", "PodDisruptionBudget", "v1")
	verticalAutoscalers   = versions("autoscaling.k8s.io", "VerticalPodAutoscaler", "v1")
	monitors              = slices.Concat(versions("monitoring.coreos.com", "ServiceMonitor", "v1"), versions("monitoring.coreos.com", "PodMonitor", "v1"))

	quotas              = versions("", "ResourceQuota", "v1")
	ingresses           = versions("networking.k8s.io", "Ingress", "v1")
	targetGroupBindings = slices.Concat(versions("elbv2.k8s.aws", "TargetGroupBinding", "v1beta1"), versions("eks.amazonaws.com", "TargetGroupBinding", "v1"))

	backendPolicies = slices.Concat(
		versions(gatewayAPI, "BackendTLSPolicy", "v1", "v1alpha3"),
		versions("networking.istio.io", "DestinationRule", "v1beta1"),
		versions("apisix.apache.org", "ApisixUpstream", "v2"),
		versions("networking.gke.io", "HealthCheckPolicy", "v1"),
		versions("networking.gke.io", "GCPBackendPolicy", "v1"),
	)

	// otherRoutes can name a Service too, although Flagger writes none of them.
	otherRoutes = slices.Concat(
		versions("traefik.io", "IngressRoute", "v1alpha1"),
		versions("traefik.io", "IngressRouteTCP", "v1alpha1"),
		versions("traefik.containo.us", "IngressRoute", "v1alpha1"),
		versions(gatewayAPI, "GRPCRoute", "v1"),
		versions(gatewayAPI, "TCPRoute", "v1", "v1alpha2"),
		versions(gatewayAPI, "UDPRoute", "v1", "v1alpha2"),
		versions(gatewayAPI, "TLSRoute", "v1", "v1alpha2"),
		versions("route.openshift.io", "Route", "v1"),
	)
)

// routeKinds returns the kinds of all providers' objects.
func routeKinds(providers mesh.Registry) (all kinds) {
	for _, name := range slices.Sorted(maps.Keys(providers)) {
		if providers[name] == nil {
			continue
		}
		for _, ref := range providers[name].Objects(mesh.App{Ingress: "any", Route: "any"}) {
			if !slices.Contains(all, ref.Kind) {
				all = append(all, ref.Kind)
			}
		}
	}
	return all
}

// IsRouting reports whether a kind is Service, or that of one of a provider's objects.
func IsRouting(providers mesh.Registry, kind schema.GroupVersionKind) bool {
	return kind == services || slices.Contains(routeKinds(providers), kind)
}
