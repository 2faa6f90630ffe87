package commands

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/canary-revert/revert/internal/cli/inspect"
	"github.com/canary-revert/revert/internal/cli/render"
	"github.com/canary-revert/revert/internal/lifecycle/engine"
	f "github.com/canary-revert/revert/internal/testonly/fixture"
)

func TestStatusFailsForACanaryThatWentWithoutAHandBack(t *testing.T) {
	c := &statusCommand{}
	c.Cluster = &inspect.Cluster{Client: f.New(t, f.Vanished, f.NoPlan).Client, Options: engine.DefaultOptions()}
	c.out, c.notes = render.New(io.Discard), render.New(io.Discard)
	assert.EqualError(t, c.show(t.Context(), []inspect.Application{{Key: f.Key}}), "1 Canary went without a hand-back")
}
