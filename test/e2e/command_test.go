package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// output is safe to read while a program writes it.
type output struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Write(data)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.String()
}

// command is a program that a user runs, with the cluster's kubeconfig, kubectl and revert at hand.
type command struct {
	*exec.Cmd
	s           *scenario
	out, errOut output
}

func (s *scenario) command(program string, args ...string) *command {
	c := &command{Cmd: exec.CommandContext(s.t.Context(), program, args...), s: s}
	c.Stdout, c.Stderr = &c.out, &c.errOut
	c.Env = append(os.Environ(), "KUBECONFIG="+s.cluster.Kubeconfig, "KUBECACHEDIR="+s.cluster.Kubeconfig+".cache", "GORACE=atexit_sleep_ms=0",
		"PATH="+strings.Join([]string{filepath.Dir(s.cluster.Kubectl()), filepath.Dir(binary), os.Getenv("PATH")}, string(os.PathListSeparator)))
	return c
}

// revert is a command of revert's in the scenario's namespace. Its drain is short, unless the scenario has set one.
func (s *scenario) revert(args ...string) *command {
	if s.Canary.Annotations[v1alpha1.DrainAnnotation] == "" {
		args = append(args, "--drain=2s")
	}
	return s.command(binary, append(args, "-n", s.Namespace, "--autoscaler-settle=2s")...)
}

func (c *command) start() *command {
	c.s.t.Helper()
	c.s.must(c.Start())
	return c
}

// exits waits for the program, which it starts if need be, and returns its standard output.
func (c *command) exits(code int) string {
	c.s.t.Helper()
	if c.Process == nil {
		c.start()
	}
	if err := c.Wait(); !errors.As(err, new(*exec.ExitError)) {
		c.s.must(err)
	}
	require.Equal(c.s.t, code, c.ProcessState.ExitCode(), "%q\n%s\n%s", c.Args, &c.out, &c.errOut)
	return c.out.String()
}

// fails requires exit code 1, one line on standard error and nothing else, and returns it.
func (c *command) fails() string {
	c.s.t.Helper()
	require.Empty(c.s.t, c.exits(1))
	require.Equal(c.s.t, 1, strings.Count(c.errOut.String(), "\n"), c.errOut.String())
	return c.errOut.String()
}

func (c *command) awaitOutput(part string) {
	c.s.t.Helper()
	require.Eventually(c.s.t, func() bool { return strings.Contains(c.out.String(), part) }, c.s.Patience, 100*time.Millisecond, "no %q in:\n%s\n%s", part, &c.out, &c.errOut)
}

// items runs a command with -o json.
func items[T any](s *scenario, code int, args ...string) []T {
	s.t.Helper()
	var list struct{ Items []T }
	s.must(json.Unmarshal([]byte(s.revert(append(args, "-o", "json")...).exits(code)), &list))
	return list.Items
}

// tenant returns the flag with which a command acts as a user who has only these rights, in the scenario's namespace.
func (s *scenario) tenant(verbs []string, resources ...string) string {
	name := "tenant-" + strings.Join(verbs, "-") + "-" + strings.ReplaceAll(resources[0], "*", "all")
	s.create(&rbacv1.Role{ObjectMeta: s.Meta(name), Rules: []rbacv1.PolicyRule{{APIGroups: []string{"*"}, Resources: resources, Verbs: verbs}}})
	s.create(&rbacv1.RoleBinding{
		ObjectMeta: s.Meta(name), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: name}},
	})
	return "--as=" + name
}

var readOnly = []string{"get", "list"}
