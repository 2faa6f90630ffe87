package preview

import (
	"context"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/decide"
	"github.com/canary-revert/revert/internal/room"
)

// runningPods counts the pods that the target has already.
func (r *rehearsal) runningPods() int32 {
	switch target := r.before.Target.Object().(type) {
	case *appsv1.Deployment:
		return target.Status.Replicas
	case *appsv1.DaemonSet:
		return target.Status.CurrentNumberScheduled
	default:
		return 0
	}
}

// checkQuotas looks for room for the target's pods beside the primary's. It also returns what it has learnt of such a pod.
func (r *rehearsal) checkQuotas(ctx context.Context) (pod room.Pod, short []shortage, err error) {
	template, running := r.after.Target.Template(), r.runningPods()
	more := r.Pods.To - running
	var quotas corev1.ResourceQuotaList
	if err := r.box.List(ctx, &quotas, client.InNamespace(r.Namespace)); err != nil || len(quotas.Items) == 0 || more <= 0 {
		return room.PodOf(template, nil), nil, err
	}

	var admitted corev1.PodList
	if err := r.box.List(ctx, &admitted, client.InNamespace(r.Namespace), client.MatchingLabels(r.before.Pods().PrimarySelector())); err != nil {
		return pod, nil, err
	}
	if pod = room.PodOf(template, nil); len(admitted.Items) > 0 {
		pod = room.PodOf(template, []*corev1.Pod{&admitted.Items[0]})
	}
	for i := range quotas.Items {
		quota := &quotas.Items[i]
		if !pod.Under(quota) {
			continue
		}
		r.demands = append(r.demands, demand{quota, pod.Times(more)})
		if spare, _ := pod.Spare(quotas.Items[i:i+1], more); spare < more {
			short = append(short, shortage{
				Room: decide.Room{Pods: running + spare, Limit: "ResourceQuota/" + quota.Name},
				block: func(wayOut string) {
					r.lacksRoom(quota, room.Shortfall(quota.Status, pod.Usage, int64(more)), "for the target beside the primary", wayOut)
				},
			})
		}
	}
	return pod, short, nil
}

func (f *Forecast) lacksRoom(quota *corev1.ResourceQuota, needed corev1.ResourceList, forWhat, wayOut string) {
	var short []string
	for _, name := range slices.Sorted(maps.Keys(needed)) {
		short = append(short, fmt.Sprintf("its limit for %s is %s, and must be raised to %s", name, new(quota.Status.Hard[name]), new(needed[name])))
	}
	if f.QuotasNeeded == nil {
		f.QuotasNeeded = map[string]corev1.ResourceList{}
	}
	f.QuotasNeeded[quota.Name] = needed
	f.find(Blocked, ReasonQuota, "ResourceQuota/%s has no room %s: %s%s", quota.Name, forWhat, list(short), wayOut)
}
