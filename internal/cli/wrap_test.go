package cli

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/canary-revert/revert/internal/preview"
	"github.com/canary-revert/revert/internal/testonly/property"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

func TestNarrowTerminalLosesAndSplitsNoWord(t *testing.T) {
	const width = 80
	words := rapid.SliceOfN(rapid.StringMatching(`[a-zé/=.]{1,45}`), 1, 40)
	property.Check(t, func(t *rapid.T) {
		cause := words.Draw(t, "cause")
		status := Status{Name: rapid.StringMatching(`[a-z]{1,50}`).Draw(t, "name"), Phase: v1alpha1.PhaseBlocked, Step: "ready", Message: strings.Join(cause, " ")}
		for _, show := range []func(terminal){
			func(out terminal) { printStatuses(out, []Status{status}, false) },
			func(out terminal) {
				p := &progress{terminal: out, size: func() (int, int) { return width, 100 }}
				p.update(status)
			},
		} {
			var out bytes.Buffer
			show(terminal{out: &out, width: width})
			for line := range strings.Lines(out.String()) {
				require.LessOrEqual(t, len([]rune(line))-1, width, out.String())
			}
			shown := strings.Fields(out.String())
			require.Equal(t, cause, shown[len(shown)-len(cause):])
		}
	})
}

func TestCommandOfSeveralRowsCanBePasted(t *testing.T) {
	words := []string{"it's two words", `--patch={"spec":{"maxReplicas":3}}`, strings.Repeat("long", 30), "-n", "shop"}
	command := []string{"printf", "'[%s]'"}
	for _, word := range words {
		command = append(command, shellWord(word))
	}
	rows := wrapCommand(strings.Join(command, " "), 40)
	require.Greater(t, len(rows), 2)
	out, err := exec.CommandContext(t.Context(), "sh", "-c", strings.Join(rows, "\n")).Output()
	require.NoError(t, err)
	assert.Equal(t, "["+strings.Join(words, "][")+"]", string(out))
}

func TestClusterTextStaysTextInMarkdown(t *testing.T) {
	var out bytes.Buffer
	printMarkdown(terminal{out: &out}, []*preview.Forecast{{
		Namespace: "shop", Name: "web", Guarded: true,
		Findings: []preview.Finding{{Verdict: preview.Warn, Message: "a|b\n<img> [x](y) `c` @team"}},
		Changes:  []preview.Change{{Diff: " ```\n"}},
	}}, true)
	assert.Contains(t, out.String(), "| Warning | a\\|b \\<img> \\[x\\](y) \\`c\\` \\@team |\n")
	assert.Contains(t, out.String(), "````diff\n ```\n````\n")
}
