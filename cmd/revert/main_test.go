package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBadCommandLinesNameTheCause(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	for _, c := range []struct {
		flag, cause string
		usage       bool
	}{
		{"--guard=some", "all or opt-in", true},
		{"--watch-label-selector=a in b", "--watch-label-selector", true},
		{"--namespace=Shop", `--namespace is "Shop"`, true},
		{"--drain=-1s", "negative", true},
		{"--drain=5", "missing unit", true},
		{"--selector-labels=", "at least one", true},
		{"--log-level=loud", "debug, info or error", true},
		{"--log-encoding=xml", "json or console", true},
		{"--guard=all", missing, false},
	} {
		root := newRootCommand("revert")
		root.SetOut(io.Discard)
		root.SetArgs([]string{"controller", "--kubeconfig", missing, c.flag})
		err := root.Execute()
		require.ErrorContains(t, err, c.cause, c.flag)
		assert.Equal(t, c.usage, !errors.As(err, &runError{}), c.flag)
	}
}

func TestEveryFlagIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/configuration.md")
	require.NoError(t, err)
	newControllerCommand().Flags().VisitAll(func(flag *pflag.Flag) {
		assert.Contains(t, string(manual), "| `--"+flag.Name+"` |")
	})
}
