package observer

import (
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// notBackends are fields that name a Service without sending traffic to it.
var notBackends = []string{"hosts", "hostnames", "gateways", "parentRefs"}

// Backends returns which of an application's three Services a route names, each with its highest weight.
// It knows no provider's schema: any text that names one counts, under the weight of the list item around it.
func Backends(route *unstructured.Unstructured, apex string) map[string]int64 {
	mention := regexp.MustCompile(`^(` + regexp.QuoteMeta(apex) + `(?:-primary|-canary)?)(?:$|[._])`)
	weights := map[string]int64{}

	var walk func(value any, weight int64)
	walk = func(value any, weight int64) {
		switch value := value.(type) {
		case string:
			if match := mention.FindStringSubmatch(value); match != nil {
				weights[match[1]] = max(weights[match[1]], weight)
			}
		case map[string]any:
			for key, child := range value {
				if !slices.Contains(notBackends, key) {
					walk(child, weight)
				}
			}
		case []any:
			weighted := len(value) > 1 && slices.ContainsFunc(value, func(item any) bool { return weightOf(item) > 0 })
			for _, item := range value {
				if weighted {
					walk(item, weightOf(item))
				} else {
					walk(item, weight)
				}
			}
		}
	}
	walk(route.Object["spec"], 100)
	return weights
}

func weightOf(item any) int64 {
	fields, _ := item.(map[string]any)
	weight, _ := fields["weight"].(int64)
	return weight
}
