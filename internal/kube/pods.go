package kube

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func hasCondition(pod *corev1.Pod, met func(corev1.PodCondition) bool) bool {
	return slices.ContainsFunc(pod.Status.Conditions, met)
}

// PodReady reports whether a pod is ready.
func PodReady(pod *corev1.Pod) bool {
	return hasCondition(pod, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
}

// AwaitsGates reports whether only its readiness gates may keep a pod from being ready. A balancer's gate opens once a Service selects the pod.
func AwaitsGates(pod *corev1.Pod) bool {
	return len(pod.Spec.ReadinessGates) > 0 &&
		hasCondition(pod, func(c corev1.PodCondition) bool {
			return c.Type == corev1.ContainersReady && c.Status == corev1.ConditionTrue
		})
}

// Unschedulable reports whether the scheduler has found no node for a pod.
func Unschedulable(pod *corev1.Pod) bool {
	return hasCondition(pod, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && c.Reason == corev1.PodReasonUnschedulable
	})
}

// ReplicaSetOf returns the name of a pod's ReplicaSet if that is one of a Deployment's, and otherwise "".
func ReplicaSetOf(pod *corev1.Pod, deployment string) string {
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Name == deployment+"-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] {
		return owner.Name
	}
	return ""
}
