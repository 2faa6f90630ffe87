package localcluster

import (
	"crypto/rand"
	"errors"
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

	flaggerKubeconfig = "flagger.kubeconfig"
	// FlaggerUser is an administrator of its own, so that the audit log tells its requests apart.
	FlaggerUser = "flagger"

	// ControllerNamespace is where config/cluster expects the controller to run and keep its Lease.
	ControllerNamespace = "revert-system"
	// ControllerUser is the chart's ServiceAccount.
	ControllerUser = "system:serviceaccount:" + ControllerNamespace + ":revert"
)

// writeCredentials makes the server's certificate, and a token and kubeconfig for each user.
func (c *Cluster) writeCredentials(server string) error {
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return err
	}
	adminToken, flaggerToken, controllerToken := rand.Text(), rand.Text(), rand.Text()
	tokens := fmt.Sprintf("%s,admin,admin,system:masters\n%s,%s,flagger,system:masters\n%s,%s,revert\n",
		adminToken, flaggerToken, FlaggerUser, controllerToken, ControllerUser)
	for name, content := range map[string][]byte{certFile: certPEM, keyFile: keyPEM, tokenFile: []byte(tokens)} {
		if err := os.WriteFile(c.path(name), content, 0o600); err != nil {
			return err
		}
	}

	c.Kubeconfig, c.ControllerKubeconfig = c.path("admin.kubeconfig"), c.path("controller.kubeconfig")
	if err := errors.Join(
		WriteKubeconfig(c.Kubeconfig, server, certPEM, adminToken, ""),
		WriteKubeconfig(c.path(flaggerKubeconfig), server, certPEM, flaggerToken, ""),
		WriteKubeconfig(c.ControllerKubeconfig, server, certPEM, controllerToken, ControllerNamespace),
	); err != nil {
		return err
	}
	return c.connect()
}

// WriteKubeconfig writes a kubeconfig with one context, named local.
func WriteKubeconfig(path, server string, authority []byte, token, namespace string) error {
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"local": {Server: server, CertificateAuthorityData: authority}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"local": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"local": {Cluster: "local", AuthInfo: "local", Namespace: namespace}},
		CurrentContext: "local",
	}, path)
}
