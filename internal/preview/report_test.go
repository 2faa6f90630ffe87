package preview

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/lifecycle/engine"
	"github.com/canary-revert/revert/internal/policy"
	f "github.com/canary-revert/revert/internal/testonly/fixture"
)

func TestProviderOfACanaryThatNamesNone(t *testing.T) {
	// Without routes, nothing shows that Flagger's default is Istio. The provider kubernetes has none to show.
	for flag, shown := range map[string]string{flaggerv1.KubernetesProvider: flaggerv1.KubernetesProvider, flaggerv1.IstioProvider: ""} {
		cluster, options := f.New(t), engine.DefaultOptions()
		options.MeshProvider = flag
		canary, _ := cluster.Find()
		forecast, err := New(cluster.Client, options).Foresee(t.Context(), canary, policy.Request{})
		require.NoError(t, err)
		assert.Equal(t, shown, forecast.Provider)
		assert.Zero(t, cluster.Writes)
	}
}

func TestExpectedTime(t *testing.T) {
	plain := durations{start: 10 * time.Second, afterBatch: 5 * time.Second, end: time.Minute}
	balanced := plain
	balanced.afterBatch *= 2
	for want, forecast := range map[int]Forecast{
		10 + 60:         {Strategy: &Strategy{Name: policy.SideBySide, ExtraPods: 5}, durations: plain},
		3*(10+5) + 60:   {Strategy: &Strategy{Name: policy.Rolling, ExtraPods: 2}, durations: plain},
		5*(10+5+5) + 60: {Strategy: &Strategy{Name: policy.Rolling}, durations: balanced},
		0:               {Strategy: &Strategy{Name: policy.SideBySide}, durations: plain, Verdict: Blocked},
	} {
		forecast.Pods = &Pods{To: 5}
		forecast.estimate()
		assert.Equal(t, want, forecast.ExpectedSeconds)
	}
}

// counting counts the requests for each list.
type counting struct {
	client.Reader
	mu    sync.Mutex
	lists map[string]int
}

func (c *counting) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	c.mu.Lock()
	c.lists[fmt.Sprintf("%T %s %v", list, kube.KindOf(list), options)]++
	c.mu.Unlock()
	return c.Reader.List(ctx, list, options...)
}

func TestNoListIsReadTwice(t *testing.T) {
	cluster := f.New(t, f.Istio(0))
	canary, _ := cluster.Find()
	live := &counting{Reader: cluster.Client, lists: map[string]int{}}
	_, err := New(live, engine.DefaultOptions()).Foresee(t.Context(), canary, policy.Request{})
	require.NoError(t, err)
	require.NotEmpty(t, live.lists)
	for list, times := range live.lists {
		assert.Equal(t, 1, times, list)
	}
}

func TestOnlyAHeldAutoscalerNeedsTimeToSettle(t *testing.T) {
	options := engine.DefaultOptions()
	for minimum, want := range map[int32]time.Duration{1: options.AutoscalerSettle, 4: options.Drain} {
		cluster := f.New(t, f.PrimaryPods(4, 4), f.Autoscaler(minimum, 8))
		canary, _ := cluster.Find()
		previewer := New(cluster.Client, options)
		previewer.Detail.Time = true
		forecast, err := previewer.Foresee(t.Context(), canary, policy.Request{})
		require.NoError(t, err)
		assert.Equal(t, want, forecast.durations.end, "a minimum of %d", minimum)
	}
}
