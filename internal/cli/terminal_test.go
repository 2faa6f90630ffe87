package cli

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/canary-revert/revert/internal/testonly/property"
)

func TestClusterTextStaysText(t *testing.T) {
	hostile := rapid.StringOf(rapid.RuneFrom([]rune("\x1b\x07\r\n\x7f\u009b\u0085\u202e[2Ja%'\"\\ ")))
	obeyed := func(r rune) bool { return r != '\n' && unicode.IsControl(r) }
	property.Check(t, func(t *rapid.T) {
		status := Status{Name: "web", Message: hostile.Draw(t, "message")}
		var out bytes.Buffer
		printStatuses(newTerminal(&out), []Status{status}, false)
		require.Equal(t, 2, strings.Count(out.String(), "\n"))
		require.NotContains(t, out.String(), "\u202e")
		require.False(t, strings.ContainsFunc(out.String(), obeyed), "%q", &out)

		for _, format := range []string{"json", "yaml"} {
			out.Reset()
			require.NoError(t, Print(&out, format, status))
			require.False(t, strings.ContainsFunc(out.String(), obeyed), "%q", &out)
			var read Status
			require.NoError(t, yaml.Unmarshal(out.Bytes(), &read))
			require.Equal(t, status, read)
		}
	})
}

func TestRemediesSurviveAShell(t *testing.T) {
	for _, word := range []string{"web", `{"spec":{"a":1}}`, "it's $(id) `id` *", ""} {
		out, err := exec.CommandContext(t.Context(), "sh", "-c", "printf '[%s]' "+shellWord(word)).Output()
		require.NoError(t, err)
		assert.Equal(t, "["+word+"]", string(out))
	}
}
