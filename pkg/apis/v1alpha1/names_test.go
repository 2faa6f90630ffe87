package v1alpha1

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRunbookHasEveryWaitBlockAndWarning(t *testing.T) {
	source, err := os.ReadFile("names.go")
	require.NoError(t, err)
	runbook, err := os.ReadFile("../../../docs/runbook.md")
	require.NoError(t, err)

	problems, _, _ := strings.Cut(string(source), "// Reasons of events that report a change")
	reasons := regexp.MustCompile(`Reason = "(\w+)"`).FindAllStringSubmatch(problems, -1)
	require.NotEmpty(t, reasons)
	for _, reason := range reasons {
		assert.Contains(t, string(runbook), "`"+reason[1]+"`")
	}
}
