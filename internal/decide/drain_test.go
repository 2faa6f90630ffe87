package decide_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/canary-revert/revert/internal/decide"
	f "github.com/canary-revert/revert/internal/testonly/fixture"
)

func TestDefaultDrain(t *testing.T) {
	headless := f.New(t, func(a *f.App) { a.Apex.Spec.ClusterIP = corev1.ClusterIPNone }).Observe()
	assert.Equal(t, 30*time.Second, decide.DefaultDrain(headless, 5*time.Second))
	assert.Equal(t, time.Minute, decide.DefaultDrain(headless, time.Minute))
	assert.Equal(t, 5*time.Second, decide.DefaultDrain(f.New(t).Observe(), 5*time.Second))
}
