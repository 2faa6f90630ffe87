package remake

import (
	"slices"
	"strings"
)

const istioAPI = "networking.istio.io/v1beta1"

func istio(s Source) (objects []fields) {
	wanted, name := s.service(), s.apexName()
	if wanted.TrafficPolicy != nil {
		objects = append(objects, s.object(istioAPI, "DestinationRule", name, fields{"host": name, "trafficPolicy": wanted.TrafficPolicy}))
	}

	hosts, gateways := wanted.Hosts, wanted.Gateways
	if !slices.Contains(hosts, name) && !slices.Contains(hosts, "*") {
		hosts = append(slices.Clone(hosts), name)
	}
	if len(gateways) == 0 {
		gateways = []string{"mesh"}
	}
	spec := fields{"hosts": hosts, "gateways": gateways}
	if wanted.Delegation {
		spec = fields{}
	}

	destination := fields{"host": name}
	// A gateway can infer the port only of a Service that has one.
	if wanted.PortDiscovery && (wanted.Delegation || gateways[0] != "mesh") {
		destination["port"] = fields{"number": wanted.Port}
	}
	route := []fields{{"destination": destination, "weight": 100}}
	if strings.EqualFold(wanted.AppProtocol, "tcp") {
		var ports []fields
		for _, match := range wanted.Match {
			ports = append(ports, fields{"port": match.Port})
		}
		spec["tcp"] = []fields{{"match": ports, "route": route}}
	} else {
		spec["http"] = []fields{{
			"match": wanted.Match, "rewrite": wanted.GetIstioRewrite(), "timeout": wanted.Timeout, "retries": wanted.Retries,
			"corsPolicy": wanted.CorsPolicy, "headers": wanted.Headers, "route": route,
		}}
	}
	return append(objects, s.object(istioAPI, "VirtualService", name, spec))
}
