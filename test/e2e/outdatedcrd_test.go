package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/discovery"

	"github.com/canary-revert/revert/internal/crd"
	"github.com/canary-revert/revert/internal/preview"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/test/internal/localcluster"
)

// applyReleasedCRD leaves the cluster as a Helm upgrade does. It returns once the API server publishes the older schema.
func (s *scenario) applyReleasedCRD() {
	s.t.Helper()
	source, err := localcluster.InstallReleased(s.t.Context(), os.Stderr)
	s.must(err)
	s.command("kubectl", "apply", "--server-side", "--force-conflicts", "--validate=false", "-f", filepath.Join(source, "config/crd/bases")).exits(0)

	published, err := discovery.NewDiscoveryClientForConfig(s.cluster.Config)
	s.must(err)
	require.Eventually(s.t, func() bool {
		outdated, err := crd.IsOutdated(published.OpenAPIV3())
		return err == nil && outdated
	}, 2*time.Minute, time.Second, "the released CRD never showed as outdated")
}

func TestOutdatedCRD(t *testing.T) {
	t.Parallel()
	const howToApply = "revert crd | kubectl apply --server-side --force-conflicts -f -"
	s := describeOn(t, ownCluster(t, localcluster.Options{}), ownController)
	s.applyReleasedCRD()
	controller := s.startController()
	s.must(s.Deploy(t.Context()))
	s.awaitGuarded()

	assert.Regexp(t, `The CRD is outdated.*revert crd \| kubectl apply`, controller.Log())
	await(s, s.Plan(), "a warning that says how to apply the CRD", func(plan *v1alpha1.RevertPlan) bool {
		return slices.ContainsFunc(plan.Status.Warnings, func(warning v1alpha1.Warning) bool {
			return warning.Reason == v1alpha1.ReasonCRDOutdated && strings.Contains(warning.Message, howToApply)
		})
	})
	for _, name := range []string{"plan", "status"} {
		command := s.revert(name)
		command.exits(3)
		assert.Contains(t, command.errOut.String(), howToApply, name)
	}
	forecast := items[preview.Forecast](s, 3, "plan")[0]
	require.NotEmpty(t, forecast.Findings)
	assert.Equal(t, preview.Blocked, forecast.Findings[0].Verdict)
	assert.Equal(t, v1alpha1.ReasonCRDOutdated, forecast.Findings[0].Reason)

	s.observe()
	s.revert("run", "web", "--yes").exits(3)
	canary := get(s, s.Canary)
	assert.Nil(t, canary.DeletionTimestamp)
	assert.False(t, canary.Spec.Suspend)
	assert.Equal(t, v1alpha1.PhaseGuarded, get(s, s.Plan()).Status.Phase)

	s.deleteCanary()
	assert.Contains(t, s.awaitBlocked(v1alpha1.ReasonCRDOutdated), howToApply)
	assert.Zero(t, *get(s, s.deployment()).Spec.Replicas)

	s.resolve()
	s.requireClean()
}
