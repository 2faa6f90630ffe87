package e2e

import (
	"testing"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/canary-revert/revert/internal/preview"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/test/internal/sample"
)

// serviceOnPrimary is a second Service, which the user has pointed at the primary's pods.
const serviceOnPrimary = `{apiVersion: v1, kind: Service, metadata: {name: internal}, spec: {selector: {app: web-primary}, ports: [{port: 80, targetPort: 8080}]}}`

// deleteIntoBlock checks that revert plan foresees a block, and that a plain deletion then stops there with both copies at full size.
func (s *scenario) deleteIntoBlock(reason v1alpha1.Reason, step string, parts ...string) {
	s.t.Helper()
	s.assertFinds(s.forecast(3), preview.Blocked, reason, parts...)
	primary := s.deployment().DeepCopy()
	primary.Name += "-primary"
	size := *get(s, primary).Spec.Replicas

	s.deleteCanary()
	status := s.awaitWaiting(v1alpha1.PhaseBlocked, reason).Status
	assert.Equal(s.t, step, status.Step)
	for _, part := range parts {
		assert.Contains(s.t, status.Message, part)
	}
	assert.Equal(s.t, size, sample.ReadyPods(get(s, s.Target)), "the target runs, so that a fix is safe to apply")
	assert.Equal(s.t, size, sample.ReadyPods(get(s, primary)))
}

func (s *scenario) blockBeforeTheMove(reason v1alpha1.Reason, parts ...string) {
	s.t.Helper()
	s.deleteIntoBlock(reason, "service", parts...)
	assert.Equal(s.t, sample.Primary, get(s, s.ServiceNamed(s.Apex())).Spec.Selector["app"])
}

func (s *scenario) blockBeforeThePrimaryGoes(reason v1alpha1.Reason, parts ...string) {
	s.t.Helper()
	s.deleteIntoBlock(reason, "drain", parts...)
	assert.Equal(s.t, s.Target.GetName(), get(s, s.ServiceNamed(s.Apex())).Spec.Selector["app"])
}

func TestPolicyAdmitsOnlyThePrimary(t *testing.T) {
	s := deploy(t, with(
		`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: default-deny}, spec: {podSelector: {}, policyTypes: [Ingress]}}`,
		`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: admit}, spec: {
  podSelector: {matchLabels: {app: web-primary}}, ingress: [{from: [{podSelector: {matchLabels: {app: gateway}}}]}]}}`))
	s.blockBeforeTheMove(v1alpha1.ReasonPolicyShutsOutTarget, "NetworkPolicy/admit")

	update(s, &networkingv1.NetworkPolicy{ObjectMeta: s.Meta("admit")}, func(policy *networkingv1.NetworkPolicy) {
		policy.Spec.PodSelector = metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: "app", Operator: metav1.LabelSelectorOpIn, Values: []string{sample.Name, sample.Primary}},
		}}
	})
	s.requireClean()
}

func TestTargetsAutoscalerHasALowerMaximum(t *testing.T) {
	s := deploy(t, withHPA(3, 4), func(s *scenario) { s.Canary.Spec.AutoscalerRef.PrimaryScalerReplicas.MaxReplicas = new(int32(50)) })
	s.awaitPrimaryPods(3)
	s.blockBeforeTheMove(v1alpha1.ReasonAutoscalerMaximumLower, "HorizontalPodAutoscaler/scale", "maxReplicas")

	s.resolve()
	s.requireClean()
	assert.EqualValues(t, 50, get(s, s.hpa("scale")).Spec.MaxReplicas)
}

func TestOnlyThePrimaryHasAnAutoscaler(t *testing.T) {
	s := deploy(t, withHPA(2, 4))
	hpa := get(s, s.hpa("scale"))
	s.delete(hpa)
	s.blockBeforeTheMove(v1alpha1.ReasonAutoscalerMissing, "HorizontalPodAutoscaler/scale")

	s.create(&autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: s.Meta(hpa.Name), Spec: hpa.Spec})
	s.requireClean()
}

func TestScaledObjectReadsTheCanarysMetric(t *testing.T) {
	s := deploy(t, withScaledObject)
	scaleBy := func(service string) {
		update(s, s.scaledObject(), func(scaler *unstructured.Unstructured) {
			s.must(unstructured.SetNestedSlice(scaler.Object, []any{map[string]any{
				"type": "prometheus", "name": "requests",
				"metadata": map[string]any{"threshold": "5", "query": `sum(rate(http_requests_total{service="` + service + `"}[30s]))`},
			}}, "spec", "triggers"))
		})
	}
	scaleBy("web-canary")
	s.blockBeforeTheMove(v1alpha1.ReasonMetricEnds, "ScaledObject/scale")

	scaleBy(sample.Name)
	s.requireClean()
}

func TestBackendPolicyIsOnThePrimaryAlone(t *testing.T) {
	const rule = `{apiVersion: networking.istio.io/v1beta1, kind: DestinationRule, metadata: {name: pool}, spec: {
  host: web-primary, trafficPolicy: {tls: {mode: SIMPLE}}}}`
	s := deploy(t, through("istio"), with(rule))
	s.blockBeforeTheMove(v1alpha1.ReasonBackendPolicyMissing, "DestinationRule/pool")

	update(s, s.object(rule), func(rule *unstructured.Unstructured) {
		s.must(unstructured.SetNestedField(rule.Object, sample.Name, "spec", "host"))
	})
	s.requireClean()
	s.requireRouteLeadsToApex()
}

func TestSecondServiceSelectsThePrimary(t *testing.T) {
	s := deploy(t, with(serviceOnPrimary))
	requireOnTarget := s.observeService("internal")
	s.blockBeforeThePrimaryGoes(v1alpha1.ReasonServiceSelectsPrimary, "Service/internal")

	s.resolve()
	s.requireClean()
	requireOnTarget()
}

func TestOtherRoutesNameThePrimary(t *testing.T) {
	s := deploy(t)
	edge := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "edge-" + s.Namespace}}
	s.create(edge)
	s.create(s.object(`{apiVersion: gateway.networking.k8s.io/v1beta1, kind: ReferenceGrant, metadata: {name: edge}, spec: {
  from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: ` + edge.Name + `}], to: [{group: "", kind: Service}]}}`))
	near := s.object(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: direct}, spec: {
  defaultBackend: {service: {name: web-canary, port: {number: 80}}}}}`)
	s.create(near)
	s.assertFinds(s.forecast(3), preview.Blocked, v1alpha1.ReasonRouteNamesPrimary, "Ingress/direct")
	s.delete(near)

	far := s.object(`{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: storefront}, spec: {
  parentRefs: [{name: edge}], rules: [{backendRefs: [{name: web-primary, namespace: $NAMESPACE, port: 80}]}]}}`)
	far.SetNamespace(edge.Name)
	s.create(far)
	s.blockBeforeThePrimaryGoes(v1alpha1.ReasonRouteNamesPrimary, "HTTPRoute", "storefront")

	s.delete(far)
	s.requireClean()
}

func TestServiceSelectsAFormerPrimary(t *testing.T) {
	s := deploy(t, generatedService, skipAnalysis, with(serviceOnPrimary), func(s *scenario) { s.Canary.Spec.Service.Name = sample.Name })
	s.Target = sample.New(s.Client, s.Namespace).Named("next").Target
	s.create(s.Target)
	update(s, s.Canary, func(canary *flaggerv1.Canary) { canary.Spec.TargetRef.Name = "next" })
	s.awaitPhase(flaggerv1.CanaryPhaseSucceeded)
	primary := s.deployment().DeepCopy()
	primary.Name = "next-primary"
	s.awaitRolledOut(primary)
	s.awaitEndpoints(s.Apex(), primary.Name)
	s.blockBeforeThePrimaryGoes(v1alpha1.ReasonFormerPrimaryServes, "Service/internal")
	require.NotNil(t, get(s, s.Primary()), "the former primary stays while it serves")

	s.delete(s.ServiceNamed("internal"))
	s.requireClean()
	s.awaitGone(primary)
}

func TestRunStartsABlockedCanaryOnlyWhenAccepted(t *testing.T) {
	const accept = "--accept=" + string(v1alpha1.ReasonServiceSelectsPrimary)
	s := deploy(t, with(serviceOnPrimary))
	s.observe()
	s.revert("run", "web", "--yes").exits(3)
	require.Nil(t, get(s, s.Canary).DeletionTimestamp)

	s.assertFinds(s.forecast(0, accept), preview.Warn, v1alpha1.ReasonServiceSelectsPrimary, "Service/internal")
	s.revert("run", "web", "--yes", accept).exits(0)
	s.requireClean()
	s.requireWarned(v1alpha1.ReasonServiceSelectsPrimary, "Service/internal")
}

func TestKeptCanaryBlocksOnlyAtItsDeletion(t *testing.T) {
	s := deploy(t, with(serviceOnPrimary))
	s.observe()
	s.keepCanary()

	s.deleteCanary()
	assert.Contains(t, s.awaitWaiting(v1alpha1.PhaseBlocked, v1alpha1.ReasonServiceSelectsPrimary).Status.Message, "Service/internal")
	assert.EqualValues(t, 2, sample.ReadyPods(get(s, s.Primary())))

	s.annotate(s.Canary, v1alpha1.AcceptAnnotation, string(v1alpha1.ReasonServiceSelectsPrimary))
	s.requireClean()
	s.requireWarned(v1alpha1.ReasonServiceSelectsPrimary, "Service/internal")
}
