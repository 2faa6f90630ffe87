package inspect

import (
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/canary-revert/revert/internal/cli"
	"github.com/canary-revert/revert/internal/controller"
	"github.com/canary-revert/revert/internal/lifecycle/engine"
	"github.com/canary-revert/revert/internal/reasons"
	f "github.com/canary-revert/revert/internal/testonly/fixture"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

func connect(cluster *f.Cluster) *Cluster {
	options := engine.DefaultOptions()
	options.MeshProvider = cluster.Reader.Settings.DefaultProvider
	return &Cluster{Client: cluster.Client, Options: options, Engine: engine.New(cluster.Client, options), Program: "kubectl revert"}
}

func examine(t *testing.T, options ...f.Option) cli.Status {
	cluster := f.New(t, options...)
	canary, plan := cluster.Find()
	statuses, err := connect(cluster).Examine(t.Context(), Application{Key: f.Key, Canary: canary, Plan: plan})
	require.NoError(t, err)
	return statuses[0]
}

func blockedBy(reason v1alpha1.Reason) f.Option {
	return f.All(f.Fenced, func(app *f.App) { app.Plan.Status.Phase, app.Plan.Status.Reason = v1alpha1.PhaseBlocked, reason })
}

func TestRemedies(t *testing.T) {
	const annotate = "kubectl annotate --overwrite canary web canary-revert.io/"
	const preserve, describe = annotate + "preserve=true", "kubectl describe pods --selector=app=web-primary"
	deleted := func(reason v1alpha1.Reason, more ...f.Option) f.Option {
		return f.All(f.Deleted, blockedBy(reason), f.All(more...))
	}
	noSparePod := func(app *f.App) { app.Plan.Status.NoSparePod = true }
	quoting := func(app *f.App) { app.Plan.Status.Message = "set canary-revert.io/max-unavailable=1" }
	second := f.With(&corev1.Service{ObjectMeta: f.Meta("admin"), Spec: corev1.ServiceSpec{Selector: map[string]string{"app": f.Primary}}})
	rolling := func(balancer bool) f.Option {
		return f.All(second, f.TargetPods(1, 1), func(app *f.App) { app.Plan.Status.Rolling = &v1alpha1.Rolling{Balancer: balancer} })
	}
	const selects, show, goAhead = v1alpha1.ReasonServiceSelectsPrimary, "kubectl get service/admin -o yaml", annotate + "accept=ServiceSelectsPrimary"
	for name, c := range map[string]struct {
		app      f.Option
		commands []string
	}{
		"an edit that is safe": {
			deleted(selects, second, f.TargetPods(4, 4)), []string{`kubectl patch service/admin --type=merge '--patch={"spec":{"selector":{"app":"web"}}}'`, goAhead, preserve},
		},
		"the target has lost its pods since": {deleted(selects, second), []string{show, goAhead, preserve}},
		"it has only its first batch":        {deleted(selects, rolling(false)), []string{annotate + "strategy=side-by-side", goAhead, preserve}},
		"a balancer needs it to roll":        {deleted(selects, rolling(true)), []string{show, goAhead, preserve}},

		"no spare pod":             {deleted(v1alpha1.ReasonPrimaryNotReady, noSparePod), []string{describe, annotate + "max-unavailable=1", preserve}},
		"a message chooses none":   {deleted(v1alpha1.ReasonPrimaryNotReady, quoting), []string{describe, preserve}},
		"the last remedy":          {deleted(v1alpha1.ReasonPrimaryStopping), []string{"kubectl delete replicasets,pods --selector=app=web-primary"}},
		"a placeholder is missing": {deleted(v1alpha1.ReasonServiceMissing, f.NoTarget), []string{preserve}},
		"a custom step":            {deleted("AwaitingApproval"), []string{"kubectl events --for=revertplan/web", preserve}},
		"one more is accepted": {
			deleted(v1alpha1.ReasonFlaggerRunning, f.Annotated("accept", "MetricEnds")), []string{annotate + "accept=MetricEnds,FlaggerRunning", preserve},
		},
		"a kept Canary is not given up": {
			f.All(f.Annotated("hand-back", "true"), blockedBy(v1alpha1.ReasonUnsupported)), []string{"kubectl revert resume web"},
		},
	} {
		var commands []string
		for _, remedy := range examine(t, c.app).Remedies {
			commands = append(commands, remedy.Command)
		}
		for i := range c.commands {
			c.commands[i] += " -n shop"
		}
		assert.Equal(t, c.commands, commands, name)
	}
}

func TestEveryRemedyInTheTableCanBeOffered(t *testing.T) {
	cluster := f.New(t, f.Deleted, f.Fenced)
	live := cluster.Observe()
	a := &advisor{Cluster: connect(cluster), Application: Application{Key: f.Key, Canary: live.Canary, Plan: live.Plan}, reason: "Any", live: live}
	for _, row := range reasons.All() {
		for _, remedy := range row.Remedies {
			_, complete := a.fill(append([]string{remedy.Command}, remedy.Annotations...))
			assert.True(t, complete, row.Reason)
			assert.Equal(t, remedy.Lookup != "", lookups[remedy.Lookup] != nil, row.Reason)
		}
	}
}

func TestCommandsSurviveAShell(t *testing.T) {
	for _, word := range []string{"web", `{"spec":{"a":1}}`, "it's $(id) `id` *", ""} {
		out, err := exec.CommandContext(t.Context(), "sh", "-c", (&Cluster{}).Command("", "printf", "[%s]", word)).Output()
		require.NoError(t, err)
		assert.Equal(t, "["+word+"]", string(out))
	}
}

func TestFailedListIsNotTheLackOfAReceipt(t *testing.T) {
	for _, refusal := range []error{f.ErrForbidden, f.ErrUnavailable} {
		cluster := f.New(t, f.Vanished, f.NoPlan, f.Refusing(f.Reads("Deployment", refusal)))
		_, err := connect(cluster).Select(t.Context(), Selection{Namespace: f.Namespace, Names: []string{f.Name}})
		assert.ErrorIs(t, err, refusal)
	}
}

func TestOverdueSteps(t *testing.T) {
	waiting := func(reason v1alpha1.Reason, since time.Duration) f.Option {
		return func(app *f.App) {
			status := &app.Plan.Status
			status.Phase, status.Reason, status.StepSince = v1alpha1.PhaseReverting, reason, new(metav1.NewMicroTime(time.Now().Add(-since)))
		}
	}
	drained := func(ago time.Duration) f.Option {
		return f.All(f.Moved, waiting(v1alpha1.ReasonDraining, time.Hour), func(app *f.App) {
			app.Plan.Status.WaitEndsAt = new(metav1.NewMicroTime(time.Now().Add(-ago)))
		})
	}
	for name, c := range map[string]struct {
		app     f.Option
		overdue bool
	}{
		"a drain that has just ended": {drained(10 * time.Second), false},
		"a drain that ended long ago": {drained(time.Minute), true},
		"a long drain":                {drained(-time.Hour), false},
		"pods that do not start":      {f.All(waiting(v1alpha1.ReasonTargetNotReady, time.Hour), f.TargetPods(1, 4)), false},
		"pods that have just started": {f.All(waiting(v1alpha1.ReasonTargetNotReady, time.Second), f.TargetPods(4, 4)), false},
		"pods that started long ago":  {f.All(waiting(v1alpha1.ReasonTargetNotReady, time.Minute), f.TargetPods(4, 4)), true},
	} {
		assert.Equal(t, c.overdue, examine(t, f.Deleted, f.Fenced, c.app).Unattended, name)
	}
}

func TestWhatLeasesTell(t *testing.T) {
	lease := func(selector string, age time.Duration) coordinationv1.Lease {
		return coordinationv1.Lease{ObjectMeta: f.Meta(controller.LeaseName("", selector)), Spec: coordinationv1.LeaseSpec{
			HolderIdentity: new("pod"), LeaseDurationSeconds: new(int32(15)), RenewTime: new(metav1.NewMicroTime(f.Start.Add(-age))),
		}}
	}
	listed := func(items ...coordinationv1.Lease) Leases {
		return Leases{items: items, known: true, readAt: f.Start}
	}
	guardedBy := func(selector string) *v1alpha1.RevertPlan {
		return &v1alpha1.RevertPlan{ObjectMeta: f.Meta(f.Name), Spec: v1alpha1.RevertPlanSpec{GuardedBy: selector}}
	}
	for name, c := range map[string]struct {
		leases Leases
		plan   *v1alpha1.RevertPlan
		absent bool
	}{
		"nothing is installed":            {listed(), nil, true},
		"a command has begun":             {listed(), guardedBy(engine.CommandLine), true},
		"they may not be listed":          {Leases{}, nil, false},
		"a controller may still guard it": {listed(lease("", time.Second)), nil, false},
		"its controller has none":         {listed(), guardedBy(""), false},
		"its controller holds one":        {listed(lease("a=b", time.Second)), guardedBy("a=b"), false},
		"its controller has died":         {listed(lease("a=b", time.Minute), lease("a=c", time.Second)), guardedBy("a=b"), true},
		"another controller has died":     {listed(lease("a=c", time.Minute)), guardedBy("a=b"), false},
	} {
		assert.Equal(t, c.absent, c.leases.ShowNoController(c.plan), name)
	}
}

// A Lease that an earlier version's controller holds must keep today's from acting beside it.
func TestLeaseNameStaysTheSame(t *testing.T) {
	assert.Equal(t, "canary-revert-8a5edab2", controller.LeaseName("", ""))
}

func TestStatusSaysThatACanaryHasOptedOut(t *testing.T) {
	status := examine(t, f.Annotated("enabled", "false"), f.NoPlan)
	assert.Equal(t, cli.PhaseUnguarded, status.Phase)
	assert.Equal(t, reasons.OptedOut, status.Reason)
	assert.Contains(t, status.Message, "canary-revert.io/enabled=false")
	assert.Empty(t, examine(t, f.NoPlan).Message)
}
