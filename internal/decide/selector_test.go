package decide_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/canary-revert/revert/internal/decide"
)

func TestNarrow(t *testing.T) {
	type labels = map[string]string
	for name, c := range map[string]struct {
		target, stranger, want labels
		left                   bool
	}{
		"a label tells them apart":  {labels{"app": "web", "role": "server", "tier": "a"}, labels{"app": "web"}, labels{"app": "web", "role": "server"}, false},
		"one that changes does not": {labels{"app": "web", "version": "1"}, labels{"app": "web"}, labels{"app": "web"}, true},
		"the stranger has them all": {labels{"app": "web", "role": "server"}, labels{"app": "web", "role": "server", "job-name": "a"}, labels{"app": "web"}, true},
		"it is not selected":        {labels{"app": "web", "role": "server"}, labels{"app": "db"}, labels{"app": "web"}, false},
	} {
		stranger := corev1.Pod{}
		stranger.Labels = c.stranger
		narrowed, left := decide.Narrow(labels{"app": "web"}, c.target, []corev1.Pod{stranger})
		assert.Equal(t, c.want, narrowed, name)
		assert.Equal(t, c.left, left != nil, name)
	}
}
