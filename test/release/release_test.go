//go:build release

// Package release tests the ways in which users get revert. Each builds it from nothing, which takes minutes.
package release

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	checkout = "../.."
	module   = "github.com/canary-revert/revert"
)

func run(t *testing.T, dir string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), args[0], args[1:]...)
	command.Dir = dir
	out, err := command.CombinedOutput()
	require.NoError(t, err, "%q\n%s", args, out)
	return strings.TrimSpace(string(out))
}

// TestGoInstall publishes the last commit to a module proxy in a folder, and installs it from there.
func TestGoInstall(t *testing.T) {
	const version = "v0.9.9"
	outside := t.TempDir()
	published := filepath.Join(outside, "proxy", module, "@v", version)
	require.NoError(t, os.MkdirAll(filepath.Dir(published), 0o750))
	run(t, checkout, "git", "archive", "--prefix="+module+"@"+version+"/", "-o", published+".zip", "HEAD", ":!tools")
	require.NoError(t, os.WriteFile(published+".mod", []byte(run(t, checkout, "git", "show", "HEAD:go.mod")+"\n"), 0o600))
	require.NoError(t, os.WriteFile(published+".info", fmt.Appendf(nil, `{"Version":%q}`, version), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(published), "list"), []byte(version), 0o600))

	// A module cache of its own keeps that version out of the real one.
	downloaded := filepath.Join(run(t, outside, "go", "env", "GOMODCACHE"), "cache", "download")
	run(t, outside, "env", "GOPROXY=file://"+outside+"/proxy,file://"+downloaded+","+run(t, outside, "go", "env", "GOPROXY"),
		"GOSUMDB=off", "GOMODCACHE="+outside+"/modules", "GOBIN="+outside, "CGO_ENABLED=0",
		"go", "install", "-modcacherw", "-trimpath", module+"/cmd/revert@"+version)
	assert.Regexp(t, `^revert v0\.9\.9 go`, run(t, outside, filepath.Join(outside, "revert"), "version"))
}

func TestImage(t *testing.T) {
	run(t, checkout, "make", "image", "IMAGE=example.com/revert:test")
	unpacked := t.TempDir()
	run(t, checkout, "tar", "-xf", "bin/revert.tar", "-C", unpacked)
	assert.Contains(t, run(t, unpacked, "cat", "manifest.json"), "example.com/revert:test")
	assert.Contains(t, run(t, unpacked, "sh", "-c", "cat sha256:*"), `"User":"65532"`)
	run(t, unpacked, "sh", "-c", "tar -xf *.tar.gz")
	assert.Regexp(t, `^revert v`, run(t, unpacked, "./revert", "version"))
}
