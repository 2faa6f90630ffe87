package originals_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/canary-revert/revert/internal/flagger"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/originals"
	f "github.com/canary-revert/revert/internal/testonly/fixture"
)

// routing returns a Service's spec whose selector has a label that tells where it was found.
func routing(source string) string { return `{"selector": {"app": "web", "from": "` + source + `"}}` }

// from labels the target's pods, so that only that source's selector still makes sense.
func from(source string) f.Option {
	return func(a *f.App) { a.Target.Spec.Template.Labels["from"] = source }
}

func stored(spec string) f.Option {
	return func(a *f.App) { a.Plan.Spec.Originals[0].Spec.Raw = []byte(spec) }
}

func noneStored(a *f.App) { a.Plan.Spec.Originals = nil }

func onApex(key, value string) f.Option { return func(a *f.App) { kube.Annotate(a.Apex, key, value) } }

func applied(spec string) f.Option {
	return onApex(corev1.LastAppliedConfigAnnotation, `{"spec": `+spec+`}`)
}

var bothOptOuts = f.All(onApex(flagger.FluxOptOuts[0], "disabled"), onApex(flagger.FluxOptOuts[1], "disabled"))

func TestOfApex(t *testing.T) {
	for name, c := range map[string]struct {
		app  f.Option
		want map[string]string
	}{
		"the plan's comes first":           {f.All(applied(routing("kubectl")), from("kubectl")), map[string]string{"app": "web"}},
		"then kubectl's":                   {f.All(noneStored, applied(routing("kubectl")), from("kubectl")), map[string]string{"app": "web", "from": "kubectl"}},
		"one that misses the pods is past": {f.All(stored(routing("plan")), applied(routing("kubectl")), from("kubectl")), map[string]string{"app": "web", "from": "kubectl"}},
		"none":                             {noneStored, nil},
		"kubectl's for another object":     {f.All(noneStored, onApex(corev1.LastAppliedConfigAnnotation, `{"metadata": {"name": "other"}, "spec": {"selector": {"app": "web"}}}`)), nil},
		"one that names the primary":       {stored(`{"selector": {"app": "web-primary"}}`), nil},
		"a malformed one":                  {stored(`{"selector": 1}`), nil},
		"Flagger made the Service":         {func(a *f.App) { a.Apex.ObjectMeta = f.Generated(f.Name) }, nil},
	} {
		var selector map[string]string
		if original := originals.OfApex(f.New(t, c.app).Observe()); original != nil {
			selector = original.Selector
		}
		assert.Equal(t, c.want, selector, name)
	}
}

func TestOfRoute(t *testing.T) {
	for name, c := range map[string]struct {
		owner       metav1.ObjectMeta
		live, saved string
		found       bool
	}{
		"taken over":                {f.Meta(f.Name), f.Primary, f.Name, true},
		"the user's again":          {f.Meta(f.Name), f.Name, f.Name, false},
		"saved after the takeover":  {f.Meta(f.Name), f.Primary, f.Primary, false},
		"saved for another Service": {f.Meta(f.Name), f.Primary, "api", false},
		"made by Flagger":           {f.Generated(f.Name), f.Primary, f.Name, false},
	} {
		saved, err := json.Marshal(f.VirtualService(c.owner, f.Backend{Host: c.saved, Weight: 100}).Object["spec"])
		require.NoError(t, err)
		kube.Annotate(&c.owner, flagger.SavedSpec, string(saved))
		app := f.New(t, f.Provider("istio"), f.With(f.VirtualService(c.owner, f.Backend{Host: c.live, Weight: 100}))).Observe()
		require.Len(t, app.Routes, 1)

		var want any = map[string]any(nil)
		if c.found {
			want = f.VirtualService(c.owner, f.Backend{Host: f.Name, Weight: 100}).Object["spec"]
		}
		assert.Equal(t, want, originals.OfRoute(app, app.Routes[0]), name)
	}
}

func TestToStore(t *testing.T) {
	const (
		known   = `{"ports": [{"port": 9090, "targetPort": 0}], "selector": {"app": "web", "from": "plan"}}`
		current = `{"ports": [{"name": "http", "port": 80, "targetPort": 8080}], "selector": {"app": "web"}}`
	)
	huge := func(a *f.App) { a.Apex.Spec.Ports[0].Name = strings.Repeat("x", originals.MaxBytes) }
	for name, c := range map[string]struct {
		app      f.Option
		want     string
		tooLarge []string
	}{
		"before the takeover":           {app: f.All(noneStored, f.ApexOnTarget), want: current},
		"after the takeover":            {app: f.Idle, want: known},
		"first seen after the takeover": {app: noneStored},
		"applied again":                 {app: f.ApexOnTarget, want: current},
		"only the selector was reset":   {app: f.All(f.ApexOnTarget, bothOptOuts), want: known},
		"no label to tell by":           {app: f.All(f.NothingGenerated, f.NoTarget), want: known},
		"replaced by Flagger's":         {app: func(a *f.App) { a.Apex.ObjectMeta = f.Generated(f.Name) }},
		"too large":                     {app: f.All(f.ApexOnTarget, huge), tooLarge: []string{"Service/web"}},
	} {
		t.Run(name, func(t *testing.T) {
			kept, tooLarge := originals.ToStore(f.New(t, stored(known), from("plan"), c.app).Observe())
			assert.Equal(t, c.tooLarge, tooLarge)
			if c.want == "" {
				assert.Empty(t, kept)
			} else if assert.Len(t, kept, 1) {
				assert.JSONEq(t, c.want, string(kept[0].Spec.Raw))
			}
		})
	}
}

func TestRouteIsStoredOnlyWhileItIsTheUsers(t *testing.T) {
	for host, want := range map[string]int{f.Name: 1, f.Primary: 0, "api": 0} {
		route := f.VirtualService(f.Meta(f.Name), f.Backend{Host: host, Weight: 100})
		kept, _ := originals.ToStore(f.New(t, noneStored, f.Provider("istio"), f.With(route)).Observe())
		assert.Len(t, kept, want, host)
	}
}

func TestUnchangedOriginalNeedsNoWrite(t *testing.T) {
	app := f.New(t, f.ApexOnTarget).Observe()
	kept, _ := originals.ToStore(app)
	assert.Equal(t, app.Plan.Spec.Originals, kept)
}

func TestUsersOptOutsAreRecorded(t *testing.T) {
	for name, c := range map[string]struct {
		app  f.Option
		want []string
	}{
		"both, after a promotion":     {bothOptOuts, nil},
		"both, before the first one":  {f.All(bothOptOuts, func(a *f.App) { a.Canary.Status.LastPromotedSpec = "" }), flagger.FluxOptOuts},
		"Flagger never sets just one": {onApex(flagger.FluxOptOuts[0], "disabled"), flagger.FluxOptOuts[:1]},
	} {
		kept, _ := originals.ToStore(f.New(t, noneStored, f.ApexOnTarget, c.app).Observe())
		require.Len(t, kept, 1, name)
		assert.Equal(t, c.want, kept[0].FluxOptOuts, name)
	}
}

func TestUnmarkLeavesTheUsersAnnotations(t *testing.T) {
	app := f.New(t, bothOptOuts, onApex(flagger.SavedSpec, "{}"), onApex("team", "shop"), func(a *f.App) {
		a.Plan.Spec.Originals[0].FluxOptOuts = flagger.FluxOptOuts[:1]
	}).Observe()
	assert.True(t, originals.Marked(app, app.Apex))
	originals.Unmark(app, app.Apex)
	assert.Equal(t, map[string]string{"team": "shop", flagger.FluxOptOuts[0]: "disabled"}, app.Apex.Annotations)
	assert.False(t, originals.Marked(app, app.Apex))
}
