package preview

import (
	"context"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// checkQuotas looks for room for the target's pods beside the primary's.
func (r *rehearsal) checkQuotas(ctx context.Context) error {
	var running int32
	switch target := r.before.Target.Object().(type) {
	case *appsv1.Deployment:
		running = target.Status.Replicas
	case *appsv1.DaemonSet:
		running = target.Status.CurrentNumberScheduled
	}
	var quotas corev1.ResourceQuotaList
	more := int64(r.Pods.To - running)
	if err := r.box.List(ctx, &quotas, client.InNamespace(r.Namespace)); err != nil || len(quotas.Items) == 0 || more <= 0 {
		return err
	}

	pod := &corev1.Pod{Spec: r.after.Target.Template().Spec}
	each := usage(pod)
	// A pod that exists also shows the sidecars and the defaults that admission adds.
	var admitted corev1.PodList
	if err := r.box.List(ctx, &admitted, client.InNamespace(r.Namespace), client.MatchingLabels(r.before.Pods.PrimarySelector())); err != nil {
		return err
	}
	if len(admitted.Items) > 0 {
		pod = &admitted.Items[0]
		for name, amount := range usage(pod) {
			if amount.Cmp(each[name]) > 0 {
				each[name] = amount
			}
		}
	}

	r.QuotasNeeded = map[string]corev1.ResourceList{}
	for _, quota := range quotas.Items {
		needed := shortfall(quota.Status, each, more)
		if len(needed) == 0 || !covers(quota.Spec, pod) {
			continue
		}
		var short []string
		for _, name := range slices.Sorted(maps.Keys(needed)) {
			short = append(short, fmt.Sprintf("%s is %s, and must be %s", name, new(quota.Status.Hard[name]), new(needed[name])))
		}
		r.QuotasNeeded[quota.Name] = needed
		r.find(Blocked, ReasonQuota, "ResourceQuota/%s has no room for the target beside the primary: %s", quota.Name, list(short))
	}
	return nil
}

// usage is what one pod counts for, under every name that a quota may use.
func usage(pod *corev1.Pod) corev1.ResourceList {
	one := resource.MustParse("1")
	used := corev1.ResourceList{corev1.ResourcePods: one, "count/pods": one}
	for name, amount := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		used[name], used["requests."+name] = amount, amount
	}
	for name, amount := range resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{}) {
		used["limits."+name] = amount
	}
	return used
}

// shortfall returns the limits that are too low for more pods, each with the value that it needs.
func shortfall(quota corev1.ResourceQuotaStatus, each corev1.ResourceList, pods int64) corev1.ResourceList {
	short := corev1.ResourceList{}
	for name, hard := range quota.Hard {
		needed := each[name].DeepCopy()
		if needed.IsZero() {
			continue
		}
		needed.Mul(pods)
		if needed.Add(quota.Used[name]); needed.Cmp(hard) > 0 {
			short[name] = needed
		}
	}
	return short
}

// covers reports whether a pod is in all of a quota's scopes.
func covers(quota corev1.ResourceQuotaSpec, pod *corev1.Pod) bool {
	var scopes []corev1.ScopedResourceSelectorRequirement
	if quota.ScopeSelector != nil {
		scopes = slices.Clone(quota.ScopeSelector.MatchExpressions)
	}
	for _, name := range quota.Scopes {
		scopes = append(scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: name, Operator: corev1.ScopeSelectorOpExists})
	}

	used := usage(pod)
	bestEffort := !slices.ContainsFunc([]corev1.ResourceName{"cpu", "memory", "limits.cpu", "limits.memory"}, func(name corev1.ResourceName) bool {
		return new(used[name]).Sign() > 0
	})
	class := pod.Spec.PriorityClassName
	return !slices.ContainsFunc(scopes, func(scope corev1.ScopedResourceSelectorRequirement) bool {
		listed := slices.Contains(scope.Values, class)
		return !map[corev1.ResourceQuotaScope]bool{
			corev1.ResourceQuotaScopeNotTerminating: true,
			corev1.ResourceQuotaScopeBestEffort:     bestEffort,
			corev1.ResourceQuotaScopeNotBestEffort:  !bestEffort,
			corev1.ResourceQuotaScopePriorityClass: map[corev1.ScopeSelectorOperator]bool{
				corev1.ScopeSelectorOpIn: listed, corev1.ScopeSelectorOpNotIn: !listed,
				corev1.ScopeSelectorOpExists: class != "", corev1.ScopeSelectorOpDoesNotExist: class == "",
			}[scope.Operator],
		}[scope.ScopeName]
	})
}
