package remake

import (
	"cmp"
	"errors"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/canary-revert/revert/internal/flagger"
)

// As after a hand-back, the target's VirtualNode has the name of Flagger's canary node, and resolves to the apex.

const accessLogAnnotation = "appmesh.flagger.app/accesslog"

func appMeshV1beta1(s Source) ([]fields, error) {
	const api = "appmesh.k8s.aws/v1beta1"
	wanted, name := s.service(), s.apexName()
	if wanted.MeshName == "" {
		return nil, errors.New("spec.service.meshName is missing")
	}
	host, listeners := name+"."+s.Canary.Namespace, []fields{{"portMapping": s.portMapping(wanted.Port)}}
	var backends []fields
	for _, backend := range wanted.Backends {
		backends = append(backends, fields{"virtualService": fields{"virtualServiceName": backend}})
	}
	node := fields{
		"meshName": wanted.MeshName, "listeners": listeners, "backends": backends, "logging": s.accessLog(),
		"serviceDiscovery": fields{"dns": fields{"hostName": host}},
	}
	route := fields{
		"match":  fields{"prefix": s.prefix()},
		"action": fields{"weightedTargets": []fields{{"virtualNodeName": name + flagger.CanarySuffix, "weight": 100}}},
	}
	if attempts, perTry, events := s.retries(); attempts > 0 {
		route["retryPolicy"] = fields{"maxRetries": attempts, "perRetryTimeoutMillis": perTry.Milliseconds(), "httpRetryEvents": events}
	}
	return []fields{
		s.object(api, "VirtualNode", name, node), s.object(api, "VirtualNode", name+flagger.CanarySuffix, node),
		s.exposed(s.object(api, "VirtualService", host, fields{
			"meshName": wanted.MeshName, "virtualRouter": fields{"name": name, "listeners": listeners}, "routes": []fields{{"name": name, "http": route}},
		})),
	}, nil
}

func appMeshV1beta2(s Source) []fields {
	const api = "appmesh.k8s.aws/v1beta2"
	wanted, name := s.service(), s.apexName()
	mapping := s.portMapping(cmp.Or(wanted.TargetPort.IntVal, wanted.Port))
	timeout := fields{}
	if perRequest, err := time.ParseDuration(wanted.Timeout); err == nil {
		timeout["perRequest"] = milliseconds(perRequest)
	}
	var backends []fields
	for _, backend := range wanted.Backends {
		ref := fields{"virtualServiceRef": fields{"name": backend}}
		if strings.HasPrefix(backend, "arn:aws") {
			ref = fields{"virtualServiceARN": backend}
		}
		backends = append(backends, fields{"virtualService": ref})
	}
	node := fields{
		"listeners": []fields{{"portMapping": mapping, "timeout": fields{s.protocol(): timeout}}}, "backends": backends, "logging": s.accessLog(),
		"podSelector": fields{"matchLabels": s.Target.Selector().MatchLabels}, "serviceDiscovery": fields{"dns": fields{"hostname": name + "." + s.Canary.Namespace + ".svc.cluster.local."}},
	}
	route := fields{
		"match": fields{"prefix": s.prefix()}, "timeout": timeout,
		"action": fields{"weightedTargets": []fields{{"virtualNodeRef": fields{"name": name + flagger.CanarySuffix}, "weight": 100}}},
	}
	if attempts, perTry, events := s.retries(); attempts > 0 {
		route["retryPolicy"] = fields{"maxRetries": attempts, "perRetryTimeout": milliseconds(perTry), "httpRetryEvents": events}
	}
	return []fields{
		s.object(api, "VirtualNode", name+flagger.CanarySuffix, node),
		s.object(api, "VirtualRouter", name, fields{"listeners": []fields{{"portMapping": mapping}}, "routes": []fields{{"name": name, "httpRoute": route}}}),
		s.exposed(s.object(api, "VirtualService", name, fields{"provider": fields{"virtualRouter": fields{"virtualRouterRef": fields{"name": name}}}})),
	}
}

func (s Source) protocol() string {
	if strings.Contains(s.service().PortName, "grpc") {
		return "grpc"
	}
	return "http"
}

func (s Source) portMapping(port int32) fields { return fields{"port": port, "protocol": s.protocol()} }

func (s Source) accessLog() fields {
	if s.Canary.Annotations[accessLogAnnotation] != "enabled" {
		return nil
	}
	return fields{"accessLog": fields{"file": fields{"path": "/dev/stdout"}}}
}

// retries fills in Flagger's defaults. Attempts is zero for a Canary that asks for none.
func (s Source) retries() (attempts int, perTry time.Duration, events []string) {
	wanted := s.service().Retries
	if wanted == nil {
		return 0, 0, nil
	}
	perTry, _ = time.ParseDuration(wanted.PerTryTimeout)
	return max(wanted.Attempts, 1), cmp.Or(perTry, 250*time.Millisecond), commaSeparated(cmp.Or(wanted.RetryOn, "gateway-error"))
}

func milliseconds(length time.Duration) fields {
	return fields{"unit": "ms", "value": length.Milliseconds()}
}

// exposed adds the annotations from which the App Mesh Gateway learns of a VirtualService.
func (s Source) exposed(service fields) fields {
	const prefix = "gateway.appmesh.k8s.aws/"
	wanted, metadata := s.service(), service["metadata"].(fields)
	if len(wanted.Hosts) == 0 {
		return service
	}
	annotations := labels.Merge(metadata["annotations"].(map[string]string), labels.Set{prefix + "expose": "true", prefix + "domain": strings.Join(wanted.Hosts, ",")})
	if wanted.Timeout != "" {
		annotations[prefix+"timeout"] = wanted.Timeout
	}
	if wanted.Retries != nil && wanted.Retries.Attempts > 0 {
		annotations[prefix+"retries"] = strconv.Itoa(wanted.Retries.Attempts)
	}
	metadata["annotations"] = annotations
	return service
}
