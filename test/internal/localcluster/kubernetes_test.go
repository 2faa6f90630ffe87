package localcluster

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// releaseServer serves each program as its own name, except that corrupt does not match its checksum.
func releaseServer(t *testing.T, corrupt string) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		folder, file := path.Split(r.URL.Path)
		program, isChecksum := strings.CutSuffix(file, ".sha256")
		switch {
		case folder != "/v1.34.3/bin/linux/"+runtime.GOARCH+"/":
			http.NotFound(w, r)
		case isChecksum:
			_, _ = fmt.Fprintf(w, "%x\n", sha256.Sum256([]byte(program)))
		case program == corrupt:
			_, _ = io.WriteString(w, "something else")
		default:
			_, _ = io.WriteString(w, program)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func withoutMicromamba(t *testing.T) installer {
	t.Helper()
	t.Setenv("PATH", t.TempDir())
	t.Setenv(kubernetesDirEnv, "")
	return installer{cache: t.TempDir(), progress: io.Discard}
}

func TestOfficialReleaseIsDownloadedOnce(t *testing.T) {
	in, releases := withoutMicromamba(t), releaseServer(t, "")

	dir, err := in.kubernetes(t.Context(), releases)
	require.NoError(t, err)
	for _, program := range kubernetesPrograms {
		content, err := os.ReadFile(filepath.Join(dir, program))
		require.NoError(t, err)
		assert.Equal(t, program, string(content))
	}

	again, err := in.kubernetes(t.Context(), releases+"/gone")
	require.NoError(t, err)
	assert.Equal(t, dir, again)
}

func TestFailedDownloadInstallsNothing(t *testing.T) {
	for cause, releases := range map[string]string{
		"kube-scheduler has checksum": releaseServer(t, "kube-scheduler"),
		"404 Not Found":               releaseServer(t, "") + "/gone",
	} {
		dir, err := withoutMicromamba(t).kubernetes(t.Context(), releases)
		require.ErrorContains(t, err, cause)
		assert.NoDirExists(t, dir)
	}
}

func TestNamedFolderComesFirst(t *testing.T) {
	in, folder := withoutMicromamba(t), t.TempDir()
	t.Setenv(kubernetesDirEnv, folder)

	_, err := in.kubernetes(t.Context(), releaseServer(t, ""))
	require.ErrorContains(t, err, "REVERT_KUBERNETES_DIR must name a folder with kube-apiserver")

	for _, program := range kubernetesPrograms {
		require.NoError(t, os.WriteFile(filepath.Join(folder, program), nil, 0o600))
	}
	dir, err := in.kubernetes(t.Context(), releaseServer(t, ""))
	require.NoError(t, err)
	assert.Equal(t, folder, dir)
}
