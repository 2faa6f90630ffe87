package localcluster

import (
	"context"
	"fmt"
	"os"
	"strconv"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var auditPolicy = fmt.Sprintf(`
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
rules: [{level: Metadata, users: [%q, %q]}]`, ControllerUser, FlaggerUser)

func (c *Cluster) startAPIServer(ctx context.Context) error {
	ports, err := FreePorts(3)
	if err != nil {
		return err
	}
	c.etcdURL = "http://" + Loopback(ports[0])
	peerURL := "http://" + Loopback(ports[1])
	etcd, err := c.Run("etcd", c.tools.etcd,
		"--data-dir", c.path("etcd"), "--unsafe-no-fsync", "--log-level", "warn", "--quota-backend-bytes", strconv.Itoa(8<<30),
		"--listen-client-urls", c.etcdURL, "--advertise-client-urls", c.etcdURL,
		"--listen-peer-urls", peerURL, "--initial-advertise-peer-urls", peerURL,
		"--initial-cluster", "default="+peerURL)
	if err != nil {
		return err
	}
	if err := etcd.AwaitHTTP(ctx, c.etcdURL+"/health"); err != nil {
		return err
	}
	if err := c.writeCredentials("https://" + Loopback(ports[2])); err != nil {
		return err
	}

	var audit []string
	if c.options.AuditLog != "" {
		if err := os.WriteFile(c.path("audit.yaml"), []byte(auditPolicy), 0o600); err != nil {
			return err
		}
		audit = []string{"--audit-policy-file", c.path("audit.yaml"), "--audit-log-path", c.options.AuditLog, "--audit-log-maxsize", "100000"}
	}
	if c.APIServer, err = c.runAPIServer("kube-apiserver", ports[2], audit...); err != nil {
		return err
	}
	return awaitReady(ctx, c.APIServer, c.Config)
}

func (c *Cluster) runAPIServer(name string, port int, more ...string) (*Process, error) {
	// The API server is what a small machine runs out of CPU for, and much of that is its garbage collection.
	return c.Run(name, "env", append([]string{
		"GOGC=300", c.tools.kubernetes("kube-apiserver"),
		"--etcd-servers", c.etcdURL,
		"--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1", "--secure-port", strconv.Itoa(port),
		"--tls-cert-file", c.path(certFile), "--tls-private-key-file", c.path(keyFile),
		"--token-auth-file", c.path(tokenFile), "--authorization-mode", "RBAC",
		"--service-account-issuer", "https://kubernetes.default.svc",
		"--service-account-key-file", c.path(keyFile), "--service-account-signing-key-file", c.path(keyFile),
		"--service-cluster-ip-range", "10.96.0.0/16", "--endpoint-reconciler-type", "none",
		"--disable-admission-plugins", "ServiceAccount",
		"--enable-admission-plugins", "OwnerReferencesPermissionEnforcement",
	}, more...)...)
}

func awaitReady(ctx context.Context, server *Process, config *rest.Config) error {
	authenticated, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	return server.await(ctx, answers(authenticated, config.Host+"/readyz"))
}

// RestartAPIServer kills the API server, starts it again, and waits until it is ready.
func (c *Cluster) RestartAPIServer(ctx context.Context) (err error) {
	c.APIServer.Kill()
	if c.APIServer, err = c.Rerun(c.APIServer); err != nil {
		return err
	}
	return awaitReady(ctx, c.APIServer, c.Config)
}

// StartWitness starts a second API server on the same etcd, and returns an
// administrator's client for it. Its watches go on while the first one restarts.
func (c *Cluster) StartWitness(ctx context.Context) (client.WithWatch, error) {
	ports, err := FreePorts(1)
	if err != nil {
		return nil, err
	}
	witness, err := c.runAPIServer("witness", ports[0])
	if err != nil {
		return nil, err
	}
	config := rest.CopyConfig(c.Config)
	config.Host = "https://" + Loopback(ports[0])
	if err := awaitReady(ctx, witness, config); err != nil {
		return nil, err
	}
	return client.NewWithWatch(config, client.Options{Scheme: c.Client.Scheme()})
}
