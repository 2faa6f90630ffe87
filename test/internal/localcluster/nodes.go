package localcluster

import (
	"context"
	_ "embed"
	"fmt"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Nodes is how many nodes a cluster has, and so how many pods a DaemonSet runs.
const Nodes = 3

// Annotations that steer a simulated pod.
const (
	// StartAfter delays readiness by a duration such as "15s".
	StartAfter = "simulate/start-after"
	// StopAfter keeps a deleted pod ready for that long, as a grace period would.
	StopAfter = "simulate/stop-after"
	// FailWith keeps the pod from starting, with a waiting reason such as "ImagePullBackOff".
	FailWith = "simulate/fail-with"
)

//go:embed stages.yaml
var stages []byte

func (c *Cluster) startNodes(ctx context.Context) error {
	room := corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("1000"),
		corev1.ResourceMemory: resource.MustParse("4Ti"),
		corev1.ResourcePods:   resource.MustParse("10000"),
	}
	for i := range Nodes {
		name := fmt.Sprintf("node-%d", i)
		node := &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
			Status: corev1.NodeStatus{
				Capacity: room, Allocatable: room,
				Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			},
		}
		if err := c.Client.Create(ctx, node); err != nil {
			return err
		}
		// Admission taints a new node as not ready, and the controller that would lift that is off.
		node.Spec.Taints = nil
		if err := c.Client.Update(ctx, node); err != nil {
			return err
		}
	}

	if err := os.WriteFile(c.path("stages.yaml"), stages, 0o600); err != nil {
		return err
	}
	_, err := c.Run("kwok", c.tools.kwok, "--kubeconfig", c.Kubeconfig, "--config", c.path("stages.yaml"),
		"--manage-all-nodes", "--node-lease-duration-seconds", "0", "--cidr", "10.244.0.1/16")
	return err
}
