package localcluster

import "context"

// Controller is a running revert controller.
type Controller struct {
	*Process
	// Health and Metrics are the base URLs of its two servers.
	Health, Metrics string
}

// StartController runs "binary controller" with only the permissions in config/cluster/rbac.yaml, and waits until it is ready.
func (c *Cluster) StartController(ctx context.Context, name, binary string, args ...string) (*Controller, error) {
	ports, err := FreePorts(2)
	if err != nil {
		return nil, err
	}
	health, metrics := Loopback(ports[0]), Loopback(ports[1])
	process, err := c.Run(name, binary, append([]string{
		"controller", "--kubeconfig", c.ControllerKubeconfig, "--health-addr", health, "--metrics-addr", metrics,
	}, args...)...)
	if err != nil {
		return nil, err
	}
	controller := &Controller{Process: process, Health: "http://" + health, Metrics: "http://" + metrics}
	return controller, process.AwaitHTTP(ctx, controller.Health+"/readyz")
}
