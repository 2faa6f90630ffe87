package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/canary-revert/revert/internal/gitops"
	"github.com/canary-revert/revert/internal/nextapply"
	"github.com/canary-revert/revert/internal/preview"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/test/internal/sample"
)

// These tests hold what revert plan says of a Helm upgrade against what Helm then does.

const helm3, helm4 = "--server-side=false", "--server-side=true"

func (s *scenario) applyChart(values string, flags ...string) *command {
	return s.helm(append([]string{"upgrade", "--install", "app", "testdata/app", "--create-namespace", "--disable-openapi-validation", "--set", values}, flags...)...)
}

func deployChart(t *testing.T, values, method string) *scenario {
	s := describe(t)
	s.applyChart(values, method).exits(0)
	s.awaitPhase(flaggerv1.CanaryPhaseInitialized)
	s.awaitGuarded()
	return s
}

func (s *scenario) planChart(values string, flags ...string) *command {
	plan := s.revert(append([]string{"plan", "web", "-f", "-"}, flags...)...)
	plan.Stdin = strings.NewReader(s.helm("template", "app", "testdata/app", "--set", values).exits(0))
	return plan
}

func TestPlanNamesHelmsFlags(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		values, method string
		flags          []string
	}{
		"Helm 3, Flagger's Service":   {"always=false", helm3, []string{"--take-ownership"}},
		"Helm 4, Flagger's Service":   {"always=false", helm4, []string{"--take-ownership", "--force-conflicts"}},
		"Helm 4, the chart's Service": {"always=true", helm4, []string{"--force-conflicts"}},
	} {
		t.Run(name, func(t *testing.T) {
			s, off := deployChart(t, c.values, c.method), c.values+",canary=false"
			named := regexp.MustCompile(`--(take-ownership|force-conflicts)`)
			assert.Equal(t, c.flags, named.FindAllString(s.revert("plan", "web", "--strict").exits(0), -1))
			assert.Equal(t, c.flags, named.FindAllString(s.planChart(off, "--strict").exits(0), -1))
			assert.Empty(t, named.FindAllString(s.planChart(off, "--keep-canary").exits(0), -1))

			// Each flag is needed, and a refusal does no harm.
			s.observe()
			for i := range c.flags {
				s.applyChart(off, slices.Delete(slices.Clone(c.flags), i, i+1)...).exits(1)
			}
			assert.Empty(t, s.stopObserving().Faults)
			assert.Nil(t, get(s, s.Canary).DeletionTimestamp)

			s.applyChart(off, c.flags...).exits(0)
			assert.Contains(t, s.revert("status", "web", "--wait").exits(0), "handed back")
			s.awaitGone(s.Canary, s.Plan())
			assert.Contains(t, s.revert("status", "web", "--wait").exits(0), "handed back")
		})
	}
}

// This is why Helm's marks come only with the hand-back. If it fails, Flagger has changed, and the guard could set them.
func TestFlaggerTakesHelmsMarksOffItsService(t *testing.T) {
	s := deployChart(t, "always=false", helm3)
	canary := get(s, s.Canary)
	update(s, s.ServiceNamed(sample.Name), func(apex *corev1.Service) { gitops.CopyHelmMarks(apex, canary) })
	await(s, s.ServiceNamed(sample.Name), "Flagger's next run", func(apex *corev1.Service) bool { return !gitops.SameHelmRelease(apex, canary) })
}

func TestPipelineFailsOnABlock(t *testing.T) {
	s := deployChart(t, "service=false", helm3)
	bypass := &corev1.Service{
		ObjectMeta: s.Meta("bypass"), Spec: corev1.ServiceSpec{Selector: map[string]string{"app": sample.Primary}, Ports: []corev1.ServicePort{{Port: 80}}},
	}
	s.create(bypass)
	s.applyChart("service=false,canary=false", "--wait").exits(0)
	assert.Contains(t, s.revert("status", "web", "--wait").exits(3), "Service/bypass")

	s.delete(bypass)
	s.awaitGone(s.Canary, s.Plan())
	s.revert("status", "web", "--wait").exits(0)
	s.revert("status", "wbe", "--wait").exits(1)
}

func TestHelm3DropsReplicas(t *testing.T) {
	s := deployChart(t, "service=false,replicas=2", helm3)
	s.scalePrimary(4)
	s.awaitEvent(flaggerv1.CanaryKind, v1alpha1.ReasonTooFewReplicas, `"helm" applies replicas: 2`)
	forecast := s.forecast(0)
	assert.Equal(t, preview.Warn, forecast.Verdict)
	require.NotEmpty(t, forecast.NextApply)
	assert.Equal(t, nextapply.Effect{Reason: nextapply.ReasonFewerReplicas, Message: "spec.replicas would cut Deployment/web from 4 pods to 2"}, forecast.NextApply[0])
	s.planChart("canary=false,replicas=4", "--strict").exits(0)
	assert.Regexp(t, "has left the chart.*from 4 pods to 1", s.planChart("canary=false", "--strict").exits(3))

	assert.Regexp(t, "Done: handed back.*warning: .*cuts it to 2", s.revert("run", "web", "--keep-canary", "--yes").exits(0))
	s.applyChart("canary=false").exits(0)
	assert.EqualValues(t, 1, *get(s, s.Target).(*appsv1.Deployment).Spec.Replicas)
}

func TestRunAloneWarnsOfTheServicesTool(t *testing.T) {
	s := describe(t, ownController, func(s *scenario) { s.appliedByKubectl(s.Service) })
	s.must(s.Deploy(t.Context()))
	s.addUnguardedSibling("api")
	s.observe()
	out := s.revert("run", "--all", "--yes").exits(0)
	assert.Regexp(t, "kubectl manages Service "+s.Namespace+"/web. Without a controller there is no webhook.* Do not apply it until this command has ended", out)
	assert.Equal(t, 1, strings.Count(out, "no webhook"), "no tool manages the other Service")
	s.requireClean()
}
