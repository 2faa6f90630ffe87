package decide

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/canary-revert/revert/internal/snapshot"
)

// dnsTimeToLive is what kubeadm's configuration of CoreDNS gives the cluster's records.
// https://kubernetes.io/docs/tasks/administer-cluster/dns-custom-nameservers/
const dnsTimeToLive = 30 * time.Second

// DefaultDrain is the drain where no annotation sets one. Clients of a headless apex remember its pods' addresses.
func DefaultDrain(app *snapshot.Snapshot, flag time.Duration) time.Duration {
	if slices.ContainsFunc(app.Fronts(), func(front *snapshot.Snapshot) bool {
		return front.Apex != nil && front.Apex.Spec.ClusterIP == corev1.ClusterIPNone
	}) {
		return max(flag, dnsTimeToLive)
	}
	return flag
}
