package e2e

import (
	"strings"
	"testing"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"github.com/stretchr/testify/assert"

	"github.com/canary-revert/revert/internal/preview"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

func TestCommandsReadFlaggersFlags(t *testing.T) {
	// No controller runs, so only the command's own --mesh-provider can cause a warning.
	s := describe(t, ownController, through("gatewayapi:v1"))
	s.must(s.Deploy(t.Context()))
	update(s, s.Canary, func(canary *flaggerv1.Canary) { canary.Spec.Provider = "" })
	// The -namespace argument keeps this Deployment from counting for other scenarios.
	s.create(s.object(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: flagger}
spec:
  selector: {matchLabels: {app: flagger}}
  template:
    metadata: {labels: {app: flagger}}
    spec:
      containers:
        - name: flagger
          image: ghcr.io/fluxcd/flagger:1.44.0
          args: ["-namespace=$NAMESPACE", "-mesh-provider=gatewayapi:v1"]`))

	plan := s.revert("plan")
	assert.NotContains(t, plan.exits(0), "--mesh-provider is")
	assert.Equal(t, 1, strings.Count(plan.errOut.String(), "Flagger's flags"), plan.errOut.String())

	s.assertFinds(s.forecast(0, "--mesh-provider=istio"), preview.Warn, v1alpha1.ReasonProviderDetected, "istio")
	s.revert("plan", "--mesh-provider=isito").exits(2)
}
