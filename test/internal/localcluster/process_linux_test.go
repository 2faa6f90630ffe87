package localcluster

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const parentEnv = "LOCALCLUSTER_TEST_PARENT_IN"

func bareCluster(dir string) *Cluster { return &Cluster{dir: dir, options: Options{LogDir: dir}} }

// running is false for a zombie too, which an init process may be slow to collect.
func running(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func TestStopLeavesNothing(t *testing.T) {
	c := bareCluster(t.TempDir())
	child, err := c.Run("sleep", "sleep", "600")
	require.NoError(t, err)
	require.True(t, running(child.cmd.Process.Pid))

	c.Stop()
	assert.False(t, running(child.cmd.Process.Pid))
	assert.NoDirExists(t, c.dir)
	_, err = c.Run("sleep", "sleep", "600")
	assert.ErrorContains(t, err, "stopped")
}

func TestProcessesEndWithAKilledParent(t *testing.T) {
	if dir := os.Getenv(parentEnv); dir != "" {
		child, err := bareCluster(dir).Run("sleep", "sleep", "600")
		require.NoError(t, err)
		fmt.Println(child.cmd.Process.Pid)
		require.NoError(t, child.Wait(t.Context()))
		return
	}

	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
	parent.Env = append(os.Environ(), parentEnv+"="+t.TempDir())
	stdout, err := parent.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, parent.Start())
	var child int
	_, err = fmt.Fscanln(bufio.NewReader(stdout), &child)
	require.NoError(t, err)
	require.True(t, running(child))

	require.NoError(t, parent.Process.Kill())
	require.Error(t, parent.Wait())
	assert.Eventually(t, func() bool { return !running(child) }, time.Minute, 10*time.Millisecond)
}
