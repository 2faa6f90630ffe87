package recorder_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/recorder"
	"github.com/canary-revert/revert/internal/snapshot"
	f "github.com/canary-revert/revert/internal/testonly/fixture"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// begin returns the recorder of a pass, and the plan in which that pass makes its changes.
func begin(cluster *f.Cluster) (*recorder.Recorder, *v1alpha1.RevertPlan) {
	app := cluster.Observe()
	return recorder.New(cluster.Client, &cluster.Events, app.Canary, app.Plan), app.Plan
}

func storedPlan(cluster *f.Cluster) *v1alpha1.RevertPlan {
	_, plan := cluster.Find()
	return plan
}

func TestStoreFirstWritesOnlyWhatAWriteDependsOn(t *testing.T) {
	for name, c := range map[string]struct {
		change           func(*recorder.Recorder, *v1alpha1.RevertPlanStatus)
		storeFirst, save int
	}{
		"nothing": {func(*recorder.Recorder, *v1alpha1.RevertPlanStatus) {}, 0, 0},
		"the report": {func(r *recorder.Recorder, _ *v1alpha1.RevertPlanStatus) {
			r.Report(f.Start, v1alpha1.PhaseReverting, "ready", v1alpha1.ReasonTargetNotReady, "starting")
		}, 0, 1},
		"a wait": {func(_ *recorder.Recorder, status *v1alpha1.RevertPlanStatus) {
			status.Waits = map[string]metav1.Time{"ready": metav1.NewTime(f.Start)}
		}, 0, 1},
		"the size": {func(_ *recorder.Recorder, status *v1alpha1.RevertPlanStatus) { status.PrimaryPeak = 4 }, 1, 0},
	} {
		cluster := f.New(t)
		r, plan := begin(cluster)
		c.change(r, &plan.Status)
		want := plan.Status.DeepCopy()
		require.NoError(t, r.StoreFirst(t.Context()))
		assert.Equal(t, c.storeFirst, cluster.Writes, name)
		require.NoError(t, r.Save(t.Context()))
		assert.Equal(t, c.storeFirst+c.save, cluster.Writes, name)
		assert.Equal(t, *want, storedPlan(cluster).Status, name)
	}
}

func TestSaveFailsOnAStalePlan(t *testing.T) {
	cluster := f.New(t)
	r, plan := begin(cluster)
	f.Update(cluster, f.Name, &v1alpha1.RevertPlan{}, func(plan *v1alpha1.RevertPlan) { plan.Spec.GuardedBy = "another" })
	plan.Status.PrimaryPeak = 4
	assert.True(t, kube.Stale(r.Save(t.Context())))
	assert.Zero(t, storedPlan(cluster).Status.PrimaryPeak)
}

func TestUnsavedStatusSurvives(t *testing.T) {
	for name, meanwhile := range map[string]func(*f.Cluster, *recorder.Recorder, *v1alpha1.RevertPlan){
		"an edit": func(_ *f.Cluster, r *recorder.Recorder, plan *v1alpha1.RevertPlan) {
			require.NoError(t, r.Edit(t.Context(), func() { plan.Spec.GuardedBy = "mine" }))
		},
		"a failed save": func(cluster *f.Cluster, r *recorder.Recorder, _ *v1alpha1.RevertPlan) {
			cluster.Refuse(f.Updates("RevertPlan", f.ErrUnavailable))
			require.ErrorIs(t, r.Save(t.Context()), f.ErrUnavailable)
			cluster.Refuse()
		},
	} {
		cluster := f.New(t)
		r, plan := begin(cluster)
		plan.Status.PrimaryPeak = 4
		meanwhile(cluster, r, plan)
		assert.Zero(t, r.Stored().PrimaryPeak, name)
		require.NoError(t, r.StoreFirst(t.Context()))
		assert.EqualValues(t, 4, storedPlan(cluster).Status.PrimaryPeak, name)
	}
}

func TestWarningIsAnnouncedOnceItIsStored(t *testing.T) {
	cluster := f.New(t, f.Refusing(f.Updates("RevertPlan", f.ErrUnavailable)))
	warnings := []v1alpha1.Warning{{Reason: "Odd", Message: "100% odd"}}
	r, plan := begin(cluster)
	plan.Status.Warnings = warnings
	require.Error(t, r.Save(t.Context()))
	assert.Empty(t, cluster.Events)

	cluster.Refuse()
	for pass := range int32(2) {
		r, plan = begin(cluster)
		r.Step, plan.Status.Warnings, plan.Status.PrimaryPeak = "shield", warnings, pass
		require.NoError(t, r.Save(t.Context()))
	}
	assert.Equal(t, f.Events{
		{About: "RevertPlan/web", Type: corev1.EventTypeWarning, Step: "shield", Reason: "Odd", Message: "100% odd"},
		{About: "Canary/web", Type: corev1.EventTypeWarning, Step: "shield", Reason: "Odd", Message: "100% odd"},
	}, cluster.Events)
}

func TestDraftIsStoredOnlyBySync(t *testing.T) {
	cluster := f.New(t, f.NoPlan)
	r, plan := begin(cluster)
	plan.Status.PrimaryPeak = 4
	require.NoError(t, r.Save(t.Context()))
	require.NoError(t, r.Edit(t.Context(), func() { kube.Annotate(plan, "team", "shop") }))
	require.NoError(t, r.Remove(t.Context()))
	r.Tell(t.Context(), "Hello", "hello")
	assert.Zero(t, cluster.Writes)
	assert.Equal(t, f.Events{{About: "Canary/web", Type: corev1.EventTypeNormal, Reason: "Hello", Message: "hello"}}, cluster.Events)

	require.NoError(t, r.Sync(t.Context(), snapshot.NewPlan(f.NewCanary(f.Name, f.CanaryUID))))
	assert.False(t, r.Draft())
	require.NoError(t, r.Save(t.Context()))
	assert.Equal(t, "shop", storedPlan(cluster).Annotations["team"])
	assert.EqualValues(t, 4, storedPlan(cluster).Status.PrimaryPeak)
}

func TestSyncUndoesEditsButKeepsTheOriginals(t *testing.T) {
	cluster := f.New(t, f.Annotated("drain", "1s"), func(a *f.App) {
		a.Plan.Spec.Service, a.Plan.Annotations = "billing", map[string]string{v1alpha1.PreserveAnnotation: "true", "team": "shop"}
	})
	r, _ := begin(cluster)
	canary, before := cluster.Find()
	require.NoError(t, r.Sync(t.Context(), snapshot.NewPlan(canary)))
	after := storedPlan(cluster)
	assert.Equal(t, f.Name, after.Spec.Service)
	assert.Equal(t, before.Spec.Originals, after.Spec.Originals)
	assert.Equal(t, map[string]string{v1alpha1.DrainAnnotation: "1s", "team": "shop"}, after.Annotations)
}

func TestRemovalSparesOnlyWhatIsPreserved(t *testing.T) {
	for outcome, spared := range map[v1alpha1.Outcome]bool{v1alpha1.OutcomePreserved: true, v1alpha1.OutcomeHandedBack: false} {
		cluster := f.New(t, f.Fenced, f.Receipt(outcome), f.Vanished, func(a *f.App) { a.Primary.OwnerReferences = a.Primary.OwnerReferences[1:] })
		r, _ := begin(cluster)
		require.NoError(t, r.Remove(t.Context()))
		cluster.Settle()
		assert.Nil(t, storedPlan(cluster))
		assert.Equal(t, spared, f.Get(cluster, f.Primary, &appsv1.Deployment{}) != nil, outcome)
	}
}

func TestReportKeepsConditionsAndTheStepsStart(t *testing.T) {
	r, plan := begin(f.New(t))
	for i, c := range []struct {
		phase      v1alpha1.Phase
		step       string
		since      time.Duration
		conditions []string
	}{
		{v1alpha1.PhaseReverting, "ready", 0, []string{v1alpha1.ConditionReconciling}},
		{v1alpha1.PhaseBlocked, "ready", 0, []string{v1alpha1.ConditionStalled}},
		{v1alpha1.PhaseDone, "release", 2 * time.Second, nil},
	} {
		r.Report(f.Start.Add(time.Duration(i)*time.Second), c.phase, c.step, "Why", "why")
		var conditions []string
		for _, condition := range plan.Status.Conditions {
			conditions = append(conditions, condition.Type)
		}
		assert.Equal(t, c.conditions, conditions, c.phase)
		assert.Equal(t, c.since, plan.Status.StepSince.Sub(f.Start), c.phase)
	}
}
