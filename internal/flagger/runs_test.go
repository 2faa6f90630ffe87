package flagger

import (
	"testing"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"github.com/stretchr/testify/assert"
)

func TestLongestRun(t *testing.T) {
	type hooks = []flaggerv1.CanaryWebhook
	// Flagger's flags may add a notifier and an event webhook, and each webhook adds an event.
	global := func(webhooks float64) float64 { return 4*5 + (4+webhooks)*10 }
	for name, c := range map[string]struct {
		analysis *flaggerv1.CanaryAnalysis
		seconds  float64
	}{
		"no analysis":      {nil, 5},
		"two metrics":      {&flaggerv1.CanaryAnalysis{Metrics: make([]flaggerv1.CanaryMetric, 2)}, 5 + 30 + global(0)},
		"default timeout":  {&flaggerv1.CanaryAnalysis{Webhooks: hooks{{}, {Timeout: "2m"}}}, 5 + 10 + 120 + global(2)},
		"three retries":    {&flaggerv1.CanaryAnalysis{Webhooks: hooks{{Timeout: "20s", Retries: 3}}}, 5 + 4*20 + 1 + 2 + 4 + global(1)},
		"capped delays":    {&flaggerv1.CanaryAnalysis{Webhooks: hooks{{Timeout: "1s", Retries: 7}}}, 5 + 8 + 31 + 2*30 + global(1)},
		"after last write": {&flaggerv1.CanaryAnalysis{Webhooks: hooks{{Type: flaggerv1.PostRolloutHook, Timeout: "5m"}}}, 5 + global(1)},
		"own event hook and alerts": {
			&flaggerv1.CanaryAnalysis{Webhooks: hooks{{Type: flaggerv1.EventHook, Timeout: "1s"}}, Alerts: make([]flaggerv1.CanaryAlert, 2)}, 5 + 5*1 + 2*4*5,
		},
	} {
		assert.InDelta(t, c.seconds, LongestRun(c.analysis), 0, name)
	}
}
