package sample

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// LimitPods puts the namespace under a quota, and returns once only the primary's pods count against it.
func (a *App) LimitPods(ctx context.Context, most int32) error {
	primary, err := Get(ctx, a, a.Primary().(*appsv1.Deployment))
	if err != nil {
		return err
	}
	quota := &corev1.ResourceQuota{
		ObjectMeta: a.Meta("tight"),
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(int64(most), resource.DecimalSI)}},
	}
	if err := a.Client.Create(ctx, quota); err != nil {
		return err
	}
	return Await(ctx, a, quota, "only the primary's pods", func(quota *corev1.ResourceQuota) bool {
		return quota != nil && quota.Status.Used.Pods().Value() == int64(*primary.Spec.Replicas)
	})
}
