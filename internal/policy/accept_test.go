package policy

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

func TestAcceptTakesAListOfReasons(t *testing.T) {
	for value, accepted := range map[string]bool{
		"FlaggerRunning": true, " flaggerrunning\n": true, ",FlaggerRunning, FlaggerRunning,": true, "": false, " , ": false,
	} {
		got := Parse(prefixed("accept", value), nil, defaults)
		assert.Empty(t, got.Warnings, value)
		assert.Equal(t, accepted, slices.Contains(got.Accepted, v1alpha1.ReasonFlaggerRunning), value)
	}
}

func TestOneBadReasonAcceptsNothing(t *testing.T) {
	for _, value := range []string{"true", "Flagger", "NoSafeRevision", "FlaggerRunning,Everything"} {
		got := Parse(prefixed("accept", value), nil, defaults)
		assert.Empty(t, got.Accepted, value)
		require.Len(t, got.Warnings, 1, value)
		assert.Regexp(t, `comma-separated list of \[.*FlaggerRunning.*Using none`, got.Warnings[0].Message)
	}
}

func TestTargetCannotAccept(t *testing.T) {
	assert.Empty(t, Parse(nil, prefixed("accept", "FlaggerRunning"), defaults).Accepted)
}
