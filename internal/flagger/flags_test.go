package flagger

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

func TestFlagsOf(t *testing.T) {
	for name, c := range map[string]struct {
		container corev1.Container
		want      map[string]string
	}{
		"as the chart writes them": {
			corev1.Container{Name: "flagger", Command: []string{"./flagger", "-mesh-provider=gatewayapi:v1", "-selector-labels=a,b"}},
			map[string]string{"mesh-provider": "gatewayapi:v1", "selector-labels": "a,b"},
		},
		"in other forms, under another name": {
			corev1.Container{Name: "main", Image: "mirror:5000/fluxcd/flagger:1.44.0@sha256:0", Args: []string{"--enable-config-tracking", "--mesh-provider", "nginx"}},
			map[string]string{"enable-config-tracking": "true", "mesh-provider": "nginx"},
		},
		"the load tester": {corev1.Container{Name: "loadtester", Image: "fluxcd/flagger-loadtester:0.37.0", Args: []string{"-port=8080"}}, nil},
	} {
		deployment := &appsv1.Deployment{}
		deployment.Spec.Template.Spec.Containers = []corev1.Container{c.container}
		assert.Equal(t, c.want, FlagsOf(deployment), name)
	}
}
