package remake

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	istiocommon "github.com/fluxcd/flagger/pkg/apis/istio/common/v1alpha1"
	istiov1beta1 "github.com/fluxcd/flagger/pkg/apis/istio/v1beta1"
)

func gatewayAPI(version string) func(Source) ([]fields, error) {
	return func(s Source) ([]fields, error) {
		wanted := s.service()
		if len(wanted.GatewayRefs) == 0 {
			return nil, errors.New("spec.service.gatewayRefs is missing")
		}
		matches, err := gatewayMatches(wanted.Match)
		rule := fields{
			"matches": matches, "filters": gatewayFilters(wanted),
			"backendRefs": []map[string]any{{"group": "", "kind": "Service", "name": s.apexName(), "port": wanted.Port, "weight": 100}},
		}
		// Flagger writes these two only in the newer version.
		if version == "v1" {
			rule["timeouts"] = fields{"request": wanted.Timeout, "backendRequest": wanted.BackendTimeout}
			rule["filters"] = append(gatewayFilters(wanted), corsFilters(wanted.CorsPolicy)...)
		}
		spec := fields{"parentRefs": wanted.GatewayRefs, "hostnames": wanted.Hosts, "rules": []fields{rule}}
		return []fields{s.object("gateway.networking.k8s.io/"+version, "HTTPRoute", s.apexName(), spec)}, err
	}
}

// gatewayMatches fails for a condition that it cannot express. Leaving one out would let more requests through than the user allowed.
func gatewayMatches(wanted []istiov1beta1.HTTPMatchRequest) (matches []fields, err error) {
	convert := func(field string, condition istiocommon.StringMatch) fields {
		switch {
		case condition.Exact != "":
			return fields{"type": "Exact", "value": condition.Exact}
		case condition.Regex != "":
			return fields{"type": "RegularExpression", "value": condition.Regex}
		case condition.Prefix != "" && field == "uri":
			return fields{"type": "PathPrefix", "value": condition.Prefix}
		}
		err = fmt.Errorf("spec.service.match has a condition on %s that the Gateway API cannot express", field)
		return fields{}
	}
	byName := func(field string, conditions map[string]istiocommon.StringMatch) (list []fields) {
		for _, name := range slices.Sorted(maps.Keys(conditions)) {
			list = append(list, convert(field, conditions[name]))
			list[len(list)-1]["name"] = name
		}
		return list
	}

	for _, request := range wanted {
		match := fields{"headers": byName("headers", request.Headers), "queryParams": byName("queryParams", request.QueryParams)}
		if request.Uri != nil {
			match["path"] = convert("uri", *request.Uri)
		}
		if request.Method != nil {
			match["method"] = convert("method", istiocommon.StringMatch{Exact: request.Method.Exact})["value"]
		}
		if request.Uri != nil || request.Method != nil || len(request.Headers)+len(request.QueryParams) > 0 {
			matches = append(matches, match)
		}
	}
	if len(matches) == 0 {
		matches = []fields{{"path": fields{"type": "PathPrefix", "value": "/"}}}
	}
	return matches, err
}

func gatewayFilters(wanted flaggerv1.CanaryService) (filters []fields) {
	modify := func(kind, field string, edits *istiov1beta1.HeaderOperations) {
		if edits != nil {
			filters = append(filters, fields{"type": kind, field: fields{"add": pairs(edits.Add), "set": pairs(edits.Set), "remove": edits.Remove}})
		}
	}
	if headers := wanted.Headers; headers != nil {
		modify("RequestHeaderModifier", "requestHeaderModifier", headers.Request)
		modify("ResponseHeaderModifier", "responseHeaderModifier", headers.Response)
	}
	if rewrite := wanted.Rewrite; rewrite != nil {
		change := fields{"hostname": rewrite.Authority}
		if kind := rewrite.GetType(); rewrite.Uri != "" {
			change["path"] = fields{"type": kind, "r" + kind[1:]: rewrite.Uri} // The field is named after the type.
		}
		filters = append(filters, fields{"type": "URLRewrite", "urlRewrite": change})
	}
	for _, mirror := range wanted.Mirror {
		filters = append(filters, fields{"type": "RequestMirror", "requestMirror": mirror})
	}
	return filters
}

func corsFilters(policy *istiov1beta1.CorsPolicy) []fields {
	if policy == nil {
		return nil
	}
	maxAge, _ := time.ParseDuration(policy.MaxAge) // Flagger, too, leaves out one that it cannot read.
	return []fields{{"type": "CORS", "cors": fields{
		"allowOrigins": policy.AllowOrigin, "allowMethods": policy.AllowMethods, "allowHeaders": policy.AllowHeaders,
		"exposeHeaders": policy.ExposeHeaders, "allowCredentials": policy.AllowCredentials, "maxAge": int(maxAge.Seconds()),
	}}}
}
