package remake

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// This file holds the ingress controllers whose route the user's own refers to by name.

func traefik(s Source) []fields {
	backend := fields{"name": s.apexName(), "namespace": s.Canary.Namespace, "port": s.service().Port, "weight": 100}
	return []fields{s.object("traefik.io/v1alpha1", "TraefikService", s.apexName(), fields{"weighted": fields{"services": []fields{backend}}})}
}

func contour(s Source) []fields {
	wanted, name := s.service(), s.apexName()
	// Linkerd sends a request from Contour where this header says.
	override := fields{"name": "l5d-dst-override", "value": fmt.Sprintf("%s.%s.svc.cluster.local:%d", name, s.Canary.Namespace, wanted.Port)}
	route := fields{
		"conditions": []fields{{"prefix": s.prefix()}},
		"services":   []fields{{"name": name, "port": wanted.Port, "weight": 100, "requestHeadersPolicy": fields{"set": []fields{override}}}},
	}
	if wanted.Timeout != "" {
		route["timeoutPolicy"] = fields{"response": wanted.Timeout, "idle": "5m"}
	}
	if retries := wanted.Retries; retries != nil {
		route["retryPolicy"] = fields{"count": retries.Attempts, "perTryTimeout": retries.PerTryTimeout, "retryOn": commaSeparated(retries.RetryOn)}
	}
	return []fields{s.object("projectcontour.io/v1", "HTTPProxy", name, fields{"routes": []fields{route}})}
}

func commaSeparated(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }

// GlooUpstream is the kind that a Canary's upstreamRef names.
var GlooUpstream = schema.GroupVersionKind{Group: "gloo.solo.io", Version: "v1", Kind: "Upstream"}

// upstreamSettings are the fields that Flagger takes from that Upstream.
var upstreamSettings = []string{
	"sslConfig", "circuitBreakers", "connectionConfig", "loadBalancerConfig", "useHttp2", "initialStreamWindowSize", "initialConnectionWindowSize", "httpProxyHostname",
}

// gloo gives the Upstream the name of the primary's, which is what a RouteTable that has survived leads to.
func gloo(s Source) ([]fields, error) {
	namespace, port := s.Canary.Namespace, s.service().Port
	if ref := s.Canary.Spec.UpstreamRef; ref != nil && s.Upstream == nil {
		return nil, fmt.Errorf("spec.upstreamRef names Upstream/%s, which does not exist", ref.Name)
	}
	upstream := fields{"kube": fields{"serviceName": s.apexName(), "serviceNamespace": namespace, "servicePort": port}}
	for _, setting := range upstreamSettings {
		if s.Upstream != nil {
			upstream[setting], _, _ = unstructured.NestedFieldCopy(s.Upstream.Object, "spec", setting)
		}
	}
	name := fmt.Sprintf("%s-%s-primaryupstream-%d", namespace, s.apexName(), port)
	destination := fields{"destination": fields{"upstream": fields{"name": name, "namespace": namespace}}, "weight": 100}
	route := fields{"inheritablePathMatchers": true, "routeAction": fields{"multi": fields{"destinations": []fields{destination}}}}
	return []fields{
		s.object(GlooUpstream.GroupVersion().String(), GlooUpstream.Kind, name, upstream),
		s.object("gateway.solo.io/v1", "RouteTable", s.apexName(), fields{"routes": []fields{route}}),
	}, nil
}
