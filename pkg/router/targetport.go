package router

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// RestoreTargetPorts edits ports to have the targetPort of the original again, where that is another way to say the same in all these pods.
// No endpoint changes, and the user's next apply has nothing to change.
func RestoreTargetPorts(ports, original []corev1.ServicePort, pods ...*corev1.PodTemplateSpec) {
	for _, users := range original {
		i := slices.IndexFunc(ports, sameNumber(users))
		if i < 0 || len(pods) == 0 || users.TargetPort == (intstr.IntOrString{}) {
			continue
		}
		if !slices.ContainsFunc(pods, func(pod *corev1.PodTemplateSpec) bool {
			number := podPort(users, pod)
			return number == 0 || number != podPort(ports[i], pod)
		}) {
			ports[i].TargetPort = users.TargetPort
		}
	}
}

// podPort is the number that a Service's port leads to in a pod, or 0 if the pod has none of that name.
func podPort(port corev1.ServicePort, pod *corev1.PodTemplateSpec) int32 {
	if port.TargetPort.Type == intstr.Int {
		return port.TargetPort.IntVal
	}
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		for _, offered := range container.Ports {
			if offered.Name == port.TargetPort.StrVal && protocol(corev1.ServicePort{Protocol: offered.Protocol}) == protocol(port) {
				return offered.ContainerPort
			}
		}
	}
	return 0
}
