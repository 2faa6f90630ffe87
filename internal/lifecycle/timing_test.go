package lifecycle

import (
	"testing"
	"time"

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
