package e2e

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/test/internal/faults"
	"github.com/canary-revert/revert/test/internal/localcluster"
	"github.com/canary-revert/revert/test/internal/sample"
)

func (s *scenario) stripFinalizers() {
	update(s, s.Canary, func(canary *flaggerv1.Canary) { canary.Finalizers = nil })
}

// vanish removes the Canary without its deletion ever waiting for revert.
func (s *scenario) vanish() {
	s.delete(s.Canary)
	s.stripFinalizers()
	s.awaitGone(s.Canary)
}

// successor returns a new Canary for the same target.
func (s *scenario) successor(name string) *flaggerv1.Canary {
	next := &flaggerv1.Canary{ObjectMeta: s.Meta(name), Spec: s.Canary.Spec}
	next.Labels = s.Canary.Labels
	return next
}

func TestIdleGuardWritesNothing(t *testing.T) {
	s := describe(t, ownController, twoPortsAndLabels, configured, withHPA(2, 4), through("istio"), usersRoute)
	proxy, controller := s.deployBehindProxy()
	var calls tally
	proxy.Set(faults.Rules{Before: func(request faults.Request) faults.Fault {
		calls.next(request, !request.Watch)
		return faults.None
	}})
	// The guard's own event, and its answer to Flagger's last writes, may still be on their way.
	s.awaitEvent(flaggerv1.CanaryKind, v1alpha1.ReasonGuarded)
	s.annotate(s.Target, "wake", "1")
	settled := -1
	require.Eventually(t, func() bool {
		previous := settled
		settled = len(calls.all())
		return settled == previous
	}, time.Minute, 5*time.Second, "the controller never falls silent")

	plan := get(s, s.Plan())
	assert.Len(t, plan.Spec.Originals, 2)
	assert.Empty(t, plan.OwnerReferences)
	assert.Empty(t, plan.Finalizers)
	assert.Equal(t, []string{v1alpha1.Finalizer}, get(s, s.Canary).Finalizers)

	before := passesOf(t, controller)
	s.annotate(s.Target, "wake", "2")
	s.annotate(s.Canary, "wake", "2")
	time.Sleep(12 * time.Second) // This is the window in which the calls are counted. It spans one of Flagger's runs.
	require.Eventually(t, func() bool { return passesOf(t, controller) > before }, time.Minute, time.Second, "nothing woke the guard")
	assert.Empty(t, calls.all()[settled:])
	assert.Equal(t, plan.ResourceVersion, get(s, plan).ResourceVersion)

	// This shows that a call would have been counted.
	s.annotate(s.Canary, v1alpha1.DrainAnnotation, "3s")
	await(s, plan, "the new annotation", func(plan *v1alpha1.RevertPlan) bool { return plan.Annotations[v1alpha1.DrainAnnotation] == "3s" })
	assert.NotEmpty(t, calls.all()[settled:])
}

var finishedPasses = regexp.MustCompile(`(?m)^controller_runtime_reconcile_total\{.*\} (\d+)$`)

// passesOf counts how often a controller has reconciled.
func passesOf(t *testing.T, controller *localcluster.Controller) (passes int) {
	for _, series := range finishedPasses.FindAllStringSubmatch(fetch(t, controller.Metrics+"/metrics"), -1) {
		count, _ := strconv.Atoi(series[1]) // The pattern admits only digits.
		passes += count
	}
	return passes
}

func TestFinalizersStrippedMidRevert(t *testing.T) {
	s := deploy(t, generatedService, configured, failingAnalysis, startsAfter("8s"), longDrain)
	s.rollOut(flaggerv1.CanaryPhaseFailed, toV2)
	s.deleteCanary()
	s.awaitWaiting(v1alpha1.PhaseReverting, v1alpha1.ReasonTargetNotReady)
	s.stripFinalizers()
	s.awaitGone(s.Canary)

	// The annotations are the plan's now.
	s.awaitWaiting(v1alpha1.PhaseReverting, v1alpha1.ReasonDraining)
	s.endDrain(s.Plan())
	s.requireClean()
	assert.Nil(t, get(s, s.secret("password-primary")))
}

func TestPlanDeleted(t *testing.T) {
	t.Parallel()
	t.Run("while guarded", func(t *testing.T) {
		s := deploy(t, generatedService)
		first := get(s, s.Plan())
		s.delete(first, foreground)
		await(s, s.Plan(), "a new plan", func(plan *v1alpha1.RevertPlan) bool { return plan.UID != first.UID })
		s.awaitGuarded()
		s.deleteCanary(foreground)
		s.requireClean()
	})
	t.Run("mid-revert", func(t *testing.T) {
		s := deploy(t, generatedService, startsAfter("8s"))
		s.deleteCanary(foreground)
		s.delete(s.awaitWaiting(v1alpha1.PhaseReverting, v1alpha1.ReasonTargetNotReady))
		s.requireClean()
	})
}

func TestOthersFinalizersAndOwnersStay(t *testing.T) {
	s := deploy(t, generatedService, configured, othersFinalizer)
	keeper := get(s, s.configMap("settings"))
	update(s, s.ServiceNamed(sample.Name), func(apex *corev1.Service) {
		apex.OwnerReferences = append(apex.OwnerReferences, metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: keeper.Name, UID: keeper.UID})
	})
	s.deleteCanary()
	s.awaitGone(s.Plan(), s.Primary())

	// With no plan there is nothing to ping, so the controller gets the time from one of Flagger's runs to the next.
	s.awaitSkippedRun()
	s.awaitSkippedRun()
	assert.Empty(t, s.stopObserving().Faults)
	assert.Nil(t, get(s, s.Plan()))
	assert.Nil(t, get(s, s.Primary()))
	assert.Equal(t, []string{"example.com/audit"}, get(s, s.Canary).Finalizers)
	require.Len(t, get(s, s.ServiceNamed(sample.Name)).OwnerReferences, 1)
	assert.True(t, ownedBy(get(s, s.ServiceNamed(sample.Name)), keeper))
}

func TestUnguard(t *testing.T) {
	t.Parallel()
	for name, leave := range map[string]func(*flaggerv1.Canary){
		"opting out": func(canary *flaggerv1.Canary) {
			canary.Annotations = map[string]string{v1alpha1.EnabledAnnotation: "0"}
		},
		"leaving the selector": func(canary *flaggerv1.Canary) { canary.Labels = map[string]string{ownLabel: "true"} },
	} {
		t.Run(name, func(t *testing.T) {
			s := deploy(t, generatedService, configured)
			s.observe()
			update(s, s.Canary, leave)
			s.awaitGone(s.Plan())

			canary := get(s, s.Canary)
			assert.Empty(t, canary.Finalizers)
			assert.False(t, canary.Spec.Suspend)
			for _, like := range []client.Object{s.Primary(), s.ServiceNamed("web"), s.ServiceNamed("web-canary"), s.secret("password-primary")} {
				owned := get(s, like)
				assert.Len(t, owned.GetOwnerReferences(), 1)
				assert.True(t, ownedBy(owned, canary))
			}
			s.requirePrimaryServes()
		})
	}
}

func TestAnotherCanaryClaimsTheTarget(t *testing.T) {
	t.Parallel()
	for name, nextName := range map[string]string{"same name": sample.Name, "other name": "renamed"} {
		t.Run(name, func(t *testing.T) {
			s := deploy(t, twoPortsAndLabels, configured, withHPA(2, 4), longDrain)
			s.deleteCanary()
			s.awaitWaiting(v1alpha1.PhaseReverting, v1alpha1.ReasonDraining)
			primary, former := get(s, s.Primary()), s.Canary
			if nextName == former.Name {
				s.stripFinalizers()
				s.awaitGone(former)
			}

			s.Canary = s.successor(nextName)
			s.create(s.Canary)
			s.awaitPhase(flaggerv1.CanaryPhaseInitialized)
			s.awaitGuarded()
			if nextName != former.Name {
				s.awaitGone(former, &v1alpha1.RevertPlan{ObjectMeta: s.Meta(former.Name)})
			}
			assert.Equal(t, primary.GetUID(), get(s, primary).GetUID())
			assert.True(t, metav1.IsControlledBy(get(s, primary), s.Canary))
			assert.True(t, ownedBy(get(s, s.secret("password-primary")), s.Canary))
			s.assertLifted("scale")

			s.deleteCanary(foreground)
			s.requireClean()
		})
	}
}

// As a GitOps tool would: the new Canary is there the moment the old one has gone, and may find its plan still there.
func TestCanaryIsRecreatedAtOnce(t *testing.T) {
	s := deploy(t, generatedService, configured, through("istio"))
	s.deleteCanary()
	s.Canary = s.successor(sample.Name)
	require.Eventually(t, func() bool { return s.Client.Create(t.Context(), s.Canary) == nil }, 3*time.Minute, 100*time.Millisecond)
	s.awaitPhase(flaggerv1.CanaryPhaseInitialized)
	s.awaitGuarded()
	assert.True(t, metav1.IsControlledBy(get(s, s.Primary()), s.Canary))

	s.deleteCanary(foreground)
	s.requireClean()
	s.requireRouteLeadsToApex()
}

func TestRestoreFromBackup(t *testing.T) {
	s := deploy(t, twoPortsAndLabels, configured, annotated(v1alpha1.PreserveAnnotation, "true"))
	backup := get(s, s.Plan())
	// Preserving leaves what a restore would: all of Flagger's objects, with no owners.
	s.deleteCanary()
	s.awaitGone(s.Canary, s.Plan())

	s.create(&v1alpha1.RevertPlan{ObjectMeta: s.Meta(backup.Name), Spec: backup.Spec})
	await(s, s.Plan(), "its report", func(plan *v1alpha1.RevertPlan) bool { return plan.Status.Reason == v1alpha1.ReasonCanaryMissing })
	s.Canary = s.successor(sample.Name)
	s.create(s.Canary)
	s.awaitEvent(flaggerv1.CanaryKind, v1alpha1.ReasonAdopted, "Deployment/web-primary")
	s.awaitPhase(flaggerv1.CanaryPhaseInitialized)
	// The pass that has sent that event still has the receipt to take away.
	s.awaitPass()

	plan := get(s, s.Plan())
	assert.Equal(t, s.Canary.UID, plan.Spec.CanaryUID)
	assert.Equal(t, backup.Spec.Originals, plan.Spec.Originals)
	assert.True(t, metav1.IsControlledBy(get(s, s.Primary()), s.Canary) && ownedBy(get(s, s.Primary()), plan))
	assert.NotContains(t, get(s, s.Target).GetAnnotations(), v1alpha1.ReceiptAnnotation, "a receipt must not outlive the next takeover")
	s.requirePrimaryServes()

	s.deleteCanary(foreground)
	s.requireClean()
	s.awaitGone(s.secret("password-primary"), s.configMap("settings-primary"))
}

func TestOriginalsOutlastAHalfRestoredBackup(t *testing.T) {
	s := deploy(t, twoPortsAndLabels)
	originals := get(s, s.Plan()).Spec.Originals
	s.suspend()
	for _, obj := range []client.Object{s.Target, s.Primary(), s.ServiceNamed("web-primary")} {
		s.delete(obj)
	}
	s.annotate(s.Canary, v1alpha1.DrainAnnotation, "3")
	await(s, s.Plan(), "another pass", func(plan *v1alpha1.RevertPlan) bool { return plan.Annotations[v1alpha1.DrainAnnotation] == "3" })
	s.awaitPass()
	assert.Equal(t, originals, get(s, s.Plan()).Spec.Originals)
}

func TestOriginalTooLargeIsDerived(t *testing.T) {
	s := deploy(t, through("traefik"), func(s *scenario) {
		s.Others = append(s.Others, s.object(strings.Replace(s.provider.route, "cart", strings.Repeat("x", 128<<10), 1)))
	})
	s.awaitEvent(flaggerv1.CanaryKind, v1alpha1.ReasonOriginalTooLarge, "TraefikService/web", "128 KiB")
	s.deleteCanary()
	s.requireClean()
	s.requireRouteLeadsToApex()
}
