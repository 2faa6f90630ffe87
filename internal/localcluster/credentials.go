package localcluster

import (
	"crypto/rand"
	"fmt"
	"os"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
)

const (
	certFile  = "server.crt"
	keyFile   = "server.key"
	tokenFile = "tokens.csv"

	// ControllerNamespace is where config/rbac expects the controller to run and keep its Lease.
	ControllerNamespace = "revert-system"
	controllerUser      = "system:serviceaccount:" + ControllerNamespace + ":revert"
)

// writeCredentials makes the server's certificate, and a token and kubeconfig for each of the two users.
func (c *Cluster) writeCredentials(server string) error {
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return err
	}
	adminToken, controllerToken := rand.Text(), rand.Text()
	tokens := fmt.Sprintf("%s,admin,admin,system:masters\n%s,%s,revert\n", adminToken, controllerToken, controllerUser)
	for name, content := range map[string][]byte{certFile: certPEM, keyFile: keyPEM, tokenFile: []byte(tokens)} {
		if err := os.WriteFile(c.path(name), content, 0o600); err != nil {
			return err
		}
	}

	write := func(path, token, namespace string) error {
		return clientcmd.WriteToFile(clientcmdapi.Config{
			Clusters:       map[string]*clientcmdapi.Cluster{"local": {Server: server, CertificateAuthorityData: certPEM}},
			AuthInfos:      map[string]*clientcmdapi.AuthInfo{"local": {Token: token}},
			Contexts:       map[string]*clientcmdapi.Context{"local": {Cluster: "local", AuthInfo: "local", Namespace: namespace}},
			CurrentContext: "local",
		}, path)
	}
	c.Kubeconfig, c.ControllerKubeconfig = c.path("admin.kubeconfig"), c.path("controller.kubeconfig")
	if err := write(c.Kubeconfig, adminToken, ""); err != nil {
		return err
	}
	if err := write(c.ControllerKubeconfig, controllerToken, ControllerNamespace); err != nil {
		return err
	}

	return c.connect()
}
