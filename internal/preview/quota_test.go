package preview

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func parse[T any](t *testing.T, manifest string) (parsed T) {
	require.NoError(t, yaml.UnmarshalStrict([]byte(manifest), &parsed))
	return parsed
}

const pod = `spec: {priorityClassName: high, containers: [{name: web, resources: {requests: {cpu: 300m}, limits: {memory: 1Gi}}}]}`

func TestShortfall(t *testing.T) {
	quota := parse[corev1.ResourceQuotaStatus](t, `
hard: {pods: 4, requests.cpu: 1, limits.memory: 8Gi, services: 1}
used: {pods: 2, requests.cpu: 600m, limits.memory: 2Gi, services: 3}`)
	short := shortfall(quota, usage(parse[*corev1.Pod](t, pod)), 2)
	assert.Len(t, short, 1)
	assert.Equal(t, "1200m", new(short["requests.cpu"]).String())
}

func TestQuotaScopes(t *testing.T) {
	for spec, covered := range map[string]bool{
		`{}`: true,
		`scopes: [NotBestEffort, NotTerminating]`: true,
		`scopes: [BestEffort]`:                    false,
		`scopes: [Terminating]`:                   false,
		`scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}`:    true,
		`scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: NotIn, values: [high]}]}`: false,
	} {
		assert.Equal(t, covered, covers(parse[corev1.ResourceQuotaSpec](t, spec), parse[*corev1.Pod](t, pod)), spec)
	}
}
