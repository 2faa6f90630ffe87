package decide_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/canary-revert/revert/internal/decide"
	f "github.com/canary-revert/revert/internal/testonly/fixture"
)

func tolerates(maxUnavailable string) f.Option {
	return func(a *f.App) {
		a.Target.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.Parse(maxUnavailable))}
	}
}

func recreates(a *f.App) { a.Target.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType }

func TestWeakened(t *testing.T) {
	const size = 6
	for name, c := range map[string]struct {
		app f.Option
		// fewest is the lowest number of ready pods that does not count as weakened.
		fewest int32
	}{
		"a percentage rounds down":                {tolerates("25%"), 5},
		"a count":                                 {tolerates("2"), 4},
		"no tolerance":                            {tolerates("0"), 6},
		"Recreate":                                {recreates, 6},
		"never down to no pod":                    {tolerates("100%"), 1},
		"a DaemonSet rounds up":                   {f.All(tolerates("25%"), f.DaemonSets), 4},
		"a DaemonSet without a rolling update":    {f.DaemonSets, 6},
		"a node that is down for the primary too": {f.All(f.PrimaryPods(5, size), f.DaemonSets), 5},
		"a DaemonSet without a primary":           {f.All(f.NoPrimary, f.DaemonSets), 6},
	} {
		for ready, want := range map[int32]bool{c.fewest: false, c.fewest - 1: true} {
			app := f.New(t, f.Deleted, f.Moved, f.PrimaryPods(size, size), f.TargetPods(ready, size), c.app).Observe()
			assert.Equal(t, want, decide.Weakened(app, size), "%s, with %d ready", name, ready)
		}
	}
}

func TestReplacesAllAtOnce(t *testing.T) {
	for name, c := range map[string]struct {
		app  f.Option
		size int32
		want bool
	}{
		"Recreate":                 {recreates, 4, true},
		"all may be unavailable":   {tolerates("100%"), 4, true},
		"all but one":              {tolerates("3"), 4, false},
		"a Deployment of one pod":  {tolerates("25%"), 1, false},
		"a DaemonSet on one node":  {f.All(tolerates("25%"), f.DaemonSets), 1, true},
		"a DaemonSet on two nodes": {f.All(tolerates("25%"), f.DaemonSets), 2, false},
	} {
		app := f.New(t, f.Deleted, f.PrimaryPods(c.size, c.size), f.TargetPods(c.size, c.size), c.app).Observe()
		assert.Equal(t, c.want, decide.ReplacesAllAtOnce(app, c.size), name)
	}
}

func TestSmallTargetIsWeakOnlyOnceItHasTakenOver(t *testing.T) {
	for name, c := range map[string]struct {
		app  f.Option
		want bool
	}{
		"it has taken over":       {f.Moved, true},
		"it has no traffic yet":   {peak(4), false},
		"Flagger gave it traffic": {f.ApexOnTarget, false},
	} {
		app := f.New(t, f.Deleted, c.app, f.TargetPods(2, 2)).Observe()
		assert.Equal(t, c.want, decide.Weakened(app, 4), name)
		assert.False(t, decide.AtFullSize(app, 4), name)
		assert.True(t, decide.AtFullSize(app, 2), name)
		assert.Equal(t, "2 of its 4 pods were ready", decide.Shortfall(app, 4), name)
	}
}

func TestPrimaryAgainstTarget(t *testing.T) {
	for name, c := range map[string]struct {
		app                 f.Option
		healthier, canCarry bool
	}{
		"as strong":                     {f.Idle, false, true},
		"stronger":                      {f.TargetPods(3, 4), true, true},
		"weaker":                        {f.PrimaryPods(3, 4), false, false},
		"small, but no worse":           {f.All(f.PrimaryPods(2, 2), f.TargetPods(2, 4)), false, true},
		"pods that it is about to stop": {f.All(f.PrimaryPods(4, 1), f.TargetPods(2, 4)), false, false},
		"at its own maximum":            {f.All(f.PrimaryPods(3, 3), f.PrimaryAutoscaler(1, 3)), false, true},
		"neither has a pod":             {f.All(f.PrimaryPods(0, 4), f.TargetPods(0, 4)), false, false},
		"no primary":                    {f.NoPrimary, false, false},
		"no target":                     {f.NoTarget, true, true},
	} {
		app := f.New(t, f.Deleted, f.Moved, c.app).Observe()
		assert.Equal(t, c.healthier, decide.PrimaryHealthier(app), name)
		assert.Equal(t, c.canCarry, decide.PrimaryCanCarry(app), name)
	}
}

func TestAvailableSince(t *testing.T) {
	for status, want := range map[corev1.ConditionStatus]time.Time{corev1.ConditionTrue: f.Start, corev1.ConditionFalse: {}} {
		app := f.New(t, func(a *f.App) {
			a.Target.Status.Conditions = []appsv1.DeploymentCondition{
				{Type: appsv1.DeploymentProgressing, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(f.Start.Add(time.Hour))},
				{Type: appsv1.DeploymentAvailable, Status: status, LastTransitionTime: metav1.NewTime(f.Start)},
			}
		}).Observe()
		assert.Equal(t, want.UTC(), decide.AvailableSince(app.Target).UTC())
	}
}
