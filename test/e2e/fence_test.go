package e2e

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/test/internal/sample"
)

// slowHook is a webhook that takes 20 s to give its answer, and longer if the test is not ready for it.
type slowHook struct {
	// quick is how many calls it passes at once, before that.
	quick                      atomic.Int32
	entered, awaited, returned chan struct{}
}

func (h *slowHook) as(kind flaggerv1.HookType, status int) option {
	return func(s *scenario) {
		h.entered, h.awaited, h.returned = make(chan struct{}), make(chan struct{}), make(chan struct{})
		enter, leave := sync.OnceFunc(func() { close(h.entered) }), sync.OnceFunc(func() { close(h.returned) })
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if h.quick.Add(-1) >= 0 {
				return
			}
			enter()
			time.Sleep(20 * time.Second) // This is the injected delay.
			select {
			case <-h.awaited:
			case <-s.t.Context().Done():
			}
			w.WriteHeader(status)
			leave()
		}))
		s.t.Cleanup(server.Close)
		// So long that only Flagger's own word can end the wait in time.
		s.Canary.Spec.Analysis.Webhooks = []flaggerv1.CanaryWebhook{{Name: "slow", Type: kind, URL: server.URL, Timeout: "60m"}}
	}
}

func (h *slowHook) awaitCall(t *testing.T) {
	select {
	case <-h.entered:
	case <-time.After(3 * time.Minute):
		t.Fatal("Flagger never called the webhook")
	}
}

func recreates(s *scenario) {
	s.deployment().Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
}

func TestFlaggerIsInsideAWebhook(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		kind    flaggerv1.HookType
		status  int
		options []option
	}{
		"then it promotes":         {flaggerv1.ConfirmPromotionHook, http.StatusOK, nil},
		"then it stops the target": {flaggerv1.RollbackHook, http.StatusOK, nil},
		"then it counts a failure": {flaggerv1.PreRolloutHook, http.StatusForbidden, nil},
		"then it shifts traffic":   {flaggerv1.PreRolloutHook, http.StatusOK, []option{through("istio"), weighted}},
	} {
		t.Run(name, func(t *testing.T) {
			var hook slowHook
			// The finalizer keeps the Canary until Flagger's log shows that the run has ended, so that all it does is judged.
			s := deploy(t, append(c.options, hook.as(c.kind, c.status), othersFinalizer)...)
			s.rollOut(flaggerv1.CanaryPhaseProgressing, toV2)
			hook.awaitCall(t)

			s.deleteCanary()
			s.awaitWaiting(v1alpha1.PhaseReverting, v1alpha1.ReasonFlaggerRunning)
			assert.Equal(t, sample.Primary, get(s, s.Service).Spec.Selector["app"])

			close(hook.awaited)
			<-hook.returned
			s.awaitGone(s.Plan())
			s.awaitFlaggerSays(skippedRun)
			s.stripFinalizers()
			s.requireClean()
		})
	}
}

// The new pods take longer to start than the webhook takes to answer, so stopping the old ones at once would leave the route a dead end.
func TestLastRunShiftsTrafficToPodsThatMustAllStop(t *testing.T) {
	t.Parallel()
	for name, stopsAll := range map[string]option{"rolling": rolling, "Recreate": recreates} {
		t.Run(name, func(t *testing.T) {
			var hook slowHook
			s := deploy(t, through("istio"), weighted, stopsAll, startsAfter("25s"), hook.as(flaggerv1.PreRolloutHook, http.StatusOK))
			s.rollOut(flaggerv1.CanaryPhaseProgressing, toV2)
			hook.awaitCall(t)

			s.midRollout = true
			s.deleteCanary()
			close(hook.awaited)
			s.requireClean()
		})
	}
}

// A hand-back that rolls leaves the target's revision and size in place until Flagger's run has ended, since a promotion copies both.
func TestLastRunPromotesBeforeARoll(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]option{"with a route": {through("istio"), weighted}, "without one": nil} {
		t.Run(name, func(t *testing.T) {
			var hook slowHook
			// Without a route, Flagger only counts an iteration after the first call, and promotes after the second.
			if options == nil {
				hook.quick.Store(1)
			}
			s := deploy(t, append(options, rolling, hook.as(flaggerv1.ConfirmPromotionHook, http.StatusOK))...)
			s.rollOut(flaggerv1.CanaryPhaseProgressing, toV2)
			hook.awaitCall(t)

			s.midRollout = true
			s.observe(sample.V1, sample.V2)
			s.deleteCanary()
			s.awaitWaiting(v1alpha1.PhaseReverting, v1alpha1.ReasonFlaggerRunning)
			close(hook.awaited)
			s.requireClean(toV2)
		})
	}
}

func TestSuspensionIsLifted(t *testing.T) {
	s := deploy(t, longDrain)
	s.deleteCanary()
	first := s.awaitWaiting(v1alpha1.PhaseReverting, v1alpha1.ReasonDraining).Status.Fence.At

	require.Eventually(t, func() bool { return time.Since(first.Time) > time.Second }, time.Minute, 100*time.Millisecond, "the time is stored in whole seconds")
	update(s, s.Canary, func(canary *flaggerv1.Canary) { canary.Spec.Suspend = false })
	await(s, s.Canary, "a new suspension", func(canary *flaggerv1.Canary) bool { return canary.Spec.Suspend })
	assert.True(t, get(s, s.Plan()).Status.Fence.At.After(first.Time))

	s.endDrain(s.Canary)
	s.requireClean()
}

func TestBesideRevertOnDeletion(t *testing.T) {
	s := deploy(t, revertOnDeletion, twoPortsAndLabels, startsAfter("4s"))
	s.awaitEvent(flaggerv1.CanaryKind, v1alpha1.ReasonRevertOnDeletion, "Turn it off")
	s.deleteCanary()
	s.requireClean()
}
