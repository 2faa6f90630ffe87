package snapshot_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/canary-revert/revert/internal/snapshot"
	f "github.com/canary-revert/revert/internal/testonly/fixture"
)

func TestPartsThatCannotBeReadAreNamed(t *testing.T) {
	for what, part := range map[string]func(*snapshot.Unread) *error{
		"VirtualService":          func(u *snapshot.Unread) *error { return &u.Routes },
		"HorizontalPodAutoscaler": func(u *snapshot.Unread) *error { return &u.Autoscalers },
		"EndpointSlice":           func(u *snapshot.Unread) *error { return &u.Endpoints },
		"Secret":                  func(u *snapshot.Unread) *error { return &u.Copies },
	} {
		t.Run(what, func(t *testing.T) {
			cluster := f.New(t, f.Deleted, f.Istio(0), f.Autoscaler(1, 9), f.Mounts("Secret", "a", "a"), f.Refusing(f.Reads(what, f.ErrForbidden)))
			app := cluster.Observe()
			owned, _ := cluster.Reader.Owned(t.Context(), app)
			assert.Contains(t, owned, app.Primary.Object())

			require.ErrorIs(t, *part(&app.Unread), f.ErrForbidden)
			*part(&app.Unread) = nil
			assert.Zero(t, app.Unread, "the other parts were read")
		})
	}
}

func TestWorkloadsAndServicesMustBeRead(t *testing.T) {
	for _, what := range []string{"Deployment/web", "Deployment/web-primary", "Service/web", "Service/web-canary"} {
		cluster := f.New(t, f.Deleted, f.Refusing(f.Reads(what, f.ErrForbidden)))
		canary, plan := cluster.Find()
		_, err := cluster.Reader.Observe(t.Context(), canary, plan)
		assert.ErrorIs(t, err, f.ErrForbidden, what)
	}
}

func TestTenantNeedsNoRightToNamespacesOrOtherCanaries(t *testing.T) {
	for _, refused := range []bool{false, true} {
		cluster := f.New(t, f.Deleted, f.NamespaceTerminating, f.Successor)
		if refused {
			cluster.Refuse(f.Reads("Namespace", f.ErrForbidden), f.Reads("Canary", f.ErrForbidden))
		}
		app := cluster.Observe()
		assert.Equal(t, !refused, app.NamespaceTerminating)
		assert.Equal(t, refused, app.Successor == nil)
	}
}

func TestTargetGone(t *testing.T) {
	knative := f.TargetKind("serving.knative.dev/v1", "Service")
	for name, c := range map[string]struct {
		app  f.Option
		want bool
	}{
		"it exists": {f.Idle, false},
		"missing":   {f.NoTarget, true},
		"being deleted": {func(a *f.App) {
			a.Target.DeletionTimestamp, a.Target.Finalizers = new(metav1.NewTime(f.Start)), []string{metav1.FinalizerDeleteDependents}
		}, true},
		"of an unknown kind":                   {f.TargetKind("example.com/v1", "Rollout"), false},
		"a missing Knative Service":            {f.All(knative, f.NothingGenerated), true},
		"a wrong name, beside the real target": {func(a *f.App) { a.Canary.Spec.TargetRef.Name = "wbe" }, false},
	} {
		assert.Equal(t, c.want, f.New(t, f.Deleted, c.app).Observe().TargetGone(), name)
	}
}

func TestProviderDetection(t *testing.T) {
	unnamed := f.All(f.Istio(0), f.Provider(""))
	for name, c := range map[string]struct {
		app      f.Option
		provider string
		detected bool
		routes   int
	}{
		"the default":                    {f.Idle, "kubernetes", false, 0},
		"named by the Canary":            {f.Istio(0), "istio", false, 1},
		"the default has the routes":     {f.All(unnamed, func(a *f.App) { a.Settings.DefaultProvider = "istio" }), "istio", false, 1},
		"shown by an owned route":        {unnamed, "istio", true, 1},
		"not by the user's route":        {f.With(f.VirtualService(f.Meta(f.Name), f.Backend{Host: f.Primary})), "kubernetes", false, 0},
		"remembered once it is disowned": {f.All(f.With(f.VirtualService(f.Meta(f.Name))), func(a *f.App) { a.Plan.Status.Provider = "istio" }), "istio", true, 1},
		"past one that is not enabled":   {f.All(unnamed, f.Refusing(f.Reads("HTTPRoute", f.ErrForbidden))), "istio", true, 1},
	} {
		app := f.New(t, c.app).Observe()
		assert.Equal(t, c.provider, app.ProviderName, name)
		assert.Equal(t, c.detected, app.ProviderDetected, name)
		assert.Len(t, app.Routes, c.routes, name)
		assert.NoError(t, app.Unread.Routes, name)
	}
}

func TestOutageIsNotTakenForHavingNoRoutes(t *testing.T) {
	app := f.New(t, f.Istio(0), f.Provider(""), f.Refusing(f.Reads("VirtualService", f.ErrUnavailable))).Observe()
	assert.ErrorIs(t, app.Unread.Routes, f.ErrUnavailable)
}

func TestSideOfTheApex(t *testing.T) {
	for selects, want := range map[string][2]bool{f.Primary: {true, false}, f.Name: {false, true}, "maintenance": {false, false}} {
		// What Flagger has made shows the label, whatever the flag says.
		app := f.New(t, func(a *f.App) { a.Apex.Spec.Selector["app"], a.Settings.SelectorLabels = selects, nil }).Observe()
		assert.Equal(t, want, [2]bool{app.ApexOnPrimary(), app.ApexOnTarget()}, selects)
	}
}
