package e2e

import (
	"testing"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canary-revert/revert/internal/preview"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

func TestWarningsStopOnlyAStrictRun(t *testing.T) {
	// The two policies govern different directions, so that together they do not shut the target out.
	s := deploy(t, withHPA(2, 4), with(
		`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: outbound}, spec: {
  podSelector: {matchLabels: {app: web}}, policyTypes: [Egress], egress: [{to: [{podSelector: {matchLabels: {app: db}}}]}]}}`,
		`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: inbound}, spec: {
  podSelector: {matchLabels: {app: web-primary}}, ingress: [{from: [{podSelector: {matchLabels: {app: gateway}}}]}]}}`,
		`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: budget}, spec: {minAvailable: 1, selector: {matchLabels: {app: web-primary}}}}`,
		`{apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, metadata: {name: scrape}, spec: {
  selector: {matchLabels: {app: web-primary}}, endpoints: [{port: http}]}}`,
		`{apiVersion: monitoring.coreos.com/v1, kind: PodMonitor, metadata: {name: scrape}, spec: {
  selector: {matchLabels: {app: web-primary}}, podMetricsEndpoints: [{port: http}]}}`,
		`{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: worker}, spec: {scaleTargetRef: {name: worker},
  triggers: [{type: prometheus, metadata: {query: 'rate(requests{app="web-primary"}[1m])'}}]}}`))
	warnings := map[v1alpha1.Reason][]string{
		v1alpha1.ReasonPolicyRestrictsTarget:  {"NetworkPolicy/outbound"},
		v1alpha1.ReasonPolicyProtectsPrimary:  {"NetworkPolicy/inbound"},
		v1alpha1.ReasonNamesPrimary:           {"PodDisruptionBudget/budget", "ServiceMonitor/scrape", "PodMonitor/scrape", "ScaledObject/worker"},
		v1alpha1.ReasonAutoscalerMinimumLower: {"HorizontalPodAutoscaler/scale"},
	}
	forecast := s.forecast(0)
	assert.Equal(t, preview.Warn, forecast.Verdict)
	for reason, objects := range warnings {
		s.assertFinds(forecast, preview.Warn, reason, objects...)
	}

	s.revert("run", "web", "--strict", "--yes").exits(3)
	s.revert("run", "-l", "team=nobody", "--strict", "--yes").exits(1)
	require.Nil(t, get(s, s.Canary).DeletionTimestamp)

	s.deleteCanary()
	s.requireClean()
	for reason := range warnings {
		s.requireWarned(reason)
	}
}

func TestSiblingPromotesRejectedConfiguration(t *testing.T) {
	s := deploy(t, configured, failingAnalysis)
	sibling := s.addSibling("api")
	s.rejectConfigMap()
	sibling.awaitPhase(flaggerv1.CanaryPhaseSucceeded)
	require.Equal(t, "red", get(s, s.configMap("settings-primary")).Data["colour"], "the only copy of the good value is gone")

	s.assertFinds(s.forecast(0), preview.Warn, v1alpha1.ReasonSharedConfigPromoted, "ConfigMap/settings")
}
