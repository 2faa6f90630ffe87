package mesh

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOriginalAlsoRoutesWhatTheCanaryHasAdded(t *testing.T) {
	const (
		istioLive = `http: [{route: [{destination: {host: web-primary}, weight: 100}, {destination: {host: web-canary}}]}]`
		istioOwn  = `http: [{timeout: 3s, route: [{destination: {host: web}}]}]`
		gateway   = `backendRefs: [{name: web-primary, weight: 100}, {name: web-canary, weight: 0}]`
	)
	for name, c := range map[string]struct{ provider, original, live, want string }{
		"nothing was added": {
			"istio", `hosts: [a.example], gateways: [edge], ` + istioOwn, `hosts: [a.example, web], gateways: [edge], ` + istioLive,
			`hosts: [a.example], gateways: [edge], ` + istioOwn,
		},
		"a host and a gateway, beside those that Flagger dropped": {
			"istio", `hosts: [a.example], gateways: [edge], ` + istioOwn, `hosts: [b.example, web], gateways: [inner], ` + istioLive,
			`hosts: [a.example, b.example], gateways: [edge, inner], ` + istioOwn,
		},
		"a first gateway does not take the mesh's place": {
			"istio", `hosts: [web], ` + istioOwn, `hosts: [web], gateways: [edge], ` + istioLive, `hosts: [web], gateways: [mesh, edge], ` + istioOwn,
		},
		"a parent, a host name and a path": {
			"gatewayapi:v1", `parentRefs: [{name: edge}], hostnames: [a.example], rules: [{matches: [{path: {value: /a}}], backendRefs: [{name: web}]}]`,
			`parentRefs: [{name: edge, namespace: shop}, {name: inner}], hostnames: [b.example], rules: [{matches: [{path: {value: /b}}], ` + gateway + `}]`,
			`parentRefs: [{name: edge}, {name: inner}], hostnames: [a.example, b.example], rules: [{matches: [{path: {value: /a}}], backendRefs: [{name: web}]}, ` +
				`{matches: [{path: {value: /b}}], backendRefs: [{name: web, weight: 100}]}]`,
		},
		"a prefix": {
			"contour", `routes: [{conditions: [{prefix: /a}], services: [{name: web}]}]`, `routes: [{conditions: [{prefix: /b}], services: [{name: web-primary}]}]`,
			`routes: [{conditions: [{prefix: /a}], services: [{name: web}]}, {conditions: [{prefix: /b}], services: [{name: web}]}]`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			route := Route{Object: object(t, c.provider, "spec: {"+c.live+"}"), Original: specOf(object(t, c.provider, "spec: {"+c.original+"}"))}
			changes := Builtin()[c.provider].Revert(web, []Route{route})
			if assert.Len(t, changes, 1) {
				assert.Equal(t, object(t, c.provider, "spec: {"+c.want+"}"), changes[0].Object)
			}
		})
	}
}
