// Package compat holds today's product to the names that a release has published.
package compat

import (
	"bytes"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/canary-revert/revert/test/internal/localcluster"
)

const (
	checkout = "../.."
	// releasedNames has one name on each line. Only a release changes it.
	releasedNames = "testdata/released.txt"
)

var storeNames = flag.Bool("names.store", false, "Add this build's names to "+releasedNames)

func TestReleasedNamesStillExist(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "revert")
	run(t, checkout, "go", "build", raceFlag(), "-o", binary, "./cmd/revert")
	declared := constants(t, checkout)
	today := slices.Concat(
		declared, annotationValues(declared), steps(), metricNames(t), flags(t, binary), crdFields(t, checkout), outputFields(), versionFields(t, binary),
	)

	assert.Empty(t, missing(listed(t), today), "these names are released, and must stay")
	if *storeNames && !t.Failed() {
		require.NoError(t, os.WriteFile(releasedNames, []byte(strings.Join(sets.List(sets.New(today...)), "\n")+"\n"), 0o600))
	}
}

// TestListMatchesTheRelease notices a list that was cut, or left behind by a release, in the parts that need no program linked.
func TestListMatchesTheRelease(t *testing.T) {
	source, err := localcluster.InstallReleased(t.Context(), os.Stderr)
	require.NoError(t, err)
	assert.Empty(t, missing(slices.Concat(constants(t, source), crdFields(t, source)), listed(t)), "the release has these names, and %s does not", releasedNames)
}

func listed(t *testing.T) []string {
	content, err := os.ReadFile(releasedNames)
	require.NoError(t, err)
	names := slices.DeleteFunc(strings.Split(string(content), "\n"), func(line string) bool { return line == "" })
	require.NotEmpty(t, names)
	return names
}

func missing(wanted, found []string) []string {
	return sets.List(sets.New(wanted...).Delete(found...))
}

// raceFlag makes the go command reuse the packages that were compiled for this test.
func raceFlag() string {
	if info, _ := debug.ReadBuildInfo(); info != nil && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return "-race=true"
	}
	return "-race=false"
}

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir, command.Stderr = dir, &stderr
	command.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	out, err := command.Output()
	require.NoError(t, err, "%s\n%s", command, &stderr)
	return string(out)
}
