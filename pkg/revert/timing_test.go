package revert

import (
	"testing"
	"time"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/util/sets"
)

func TestBackoffDoublesUpToItsCap(t *testing.T) {
	var waited, previous time.Duration
	for range 20 {
		delay := backoff(waited)
		assert.LessOrEqual(t, delay, 36*time.Second)
		if waited > time.Second && waited < maxBackoff {
			assert.GreaterOrEqual(t, delay, previous*3/2)
		}
		waited, previous = waited+delay, delay
	}
	assert.GreaterOrEqual(t, previous, maxBackoff)

	delays := sets.New[time.Duration]()
	for range 10 {
		delays.Insert(backoff(time.Hour))
	}
	assert.Greater(t, delays.Len(), 1, "waits that began together must drift apart")
}

func TestLongestRun(t *testing.T) {
	type hooks = []flaggerv1.CanaryWebhook
	for name, c := range map[string]struct {
		analysis *flaggerv1.CanaryAnalysis
		seconds  float64
	}{
		"no analysis":      {nil, 5},
		"two metrics":      {&flaggerv1.CanaryAnalysis{Metrics: make([]flaggerv1.CanaryMetric, 2)}, 5 + 30},
		"default timeout":  {&flaggerv1.CanaryAnalysis{Webhooks: hooks{{}, {Timeout: "2m"}}}, 5 + 10 + 120},
		"three retries":    {&flaggerv1.CanaryAnalysis{Webhooks: hooks{{Timeout: "20s", Retries: 3}}}, 5 + 4*20 + 1 + 2 + 4},
		"capped delays":    {&flaggerv1.CanaryAnalysis{Webhooks: hooks{{Timeout: "1s", Retries: 7}}}, 5 + 8 + 31 + 2*30},
		"after last write": {&flaggerv1.CanaryAnalysis{Webhooks: hooks{{Type: flaggerv1.PostRolloutHook, Timeout: "5m"}}}, 5},
	} {
		assert.InDelta(t, c.seconds, longestRun(c.analysis), 0, name)
	}
}
