package flagger

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// Flagger copies a template through its own Go types, and so drops the fields that are newer than its Kubernetes client.
// https://github.com/fluxcd/flagger/blob/v1.44.0/pkg/canary/deployment_controller.go

// MayHaveDropped reports whether promoted is what some version of Flagger makes of template.
func MayHaveDropped(template, promoted *corev1.PodTemplateSpec) bool {
	template = template.DeepCopy()
	for _, fields := range newFields {
		fields.drop(&template.Spec)
		if equality.Semantic.DeepEqual(template, promoted) {
			return true
		}
	}
	return false
}

// fieldSet clears the fields that one version of Kubernetes added to a pod. Each function may be nil.
type fieldSet struct {
	pod       func(*corev1.PodSpec)
	container func(*corev1.Container)
}

func (f fieldSet) drop(pod *corev1.PodSpec) {
	if f.pod != nil {
		f.pod(pod)
	}
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			if f.container != nil {
				f.container(&containers[i])
			}
		}
	}
}

// newFields goes from the newest version back to 1.28. Flagger 1.32, the oldest that revert supports, knows 1.27.
var newFields = []fieldSet{
	{ // 1.34
		pod:       func(pod *corev1.PodSpec) { pod.HostnameOverride = nil },
		container: func(c *corev1.Container) { c.RestartPolicyRules = nil },
	},
	{ // 1.33
		container: func(c *corev1.Container) {
			if c.Lifecycle != nil {
				c.Lifecycle.StopSignal = nil
			}
		},
	},
	{ // 1.32
		pod: func(pod *corev1.PodSpec) {
			if pod.Resources = nil; pod.SecurityContext != nil {
				pod.SecurityContext.SELinuxChangePolicy = nil
			}
		},
	},
	{ // 1.31
		pod: func(pod *corev1.PodSpec) {
			if pod.SecurityContext != nil {
				pod.SecurityContext.SupplementalGroupsPolicy = nil
			}
			for i, volume := range pod.Volumes {
				if volume.Image != nil {
					// The API server makes a volume without a source an empty folder.
					pod.Volumes[i].VolumeSource = corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
				}
			}
		},
	},
	{ // 1.30
		pod: func(pod *corev1.PodSpec) {
			if pod.SecurityContext != nil {
				pod.SecurityContext.AppArmorProfile = nil
			}
		},
		container: func(c *corev1.Container) {
			if c.SecurityContext != nil {
				c.SecurityContext.AppArmorProfile = nil
			}
			for i := range c.VolumeMounts {
				c.VolumeMounts[i].RecursiveReadOnly = nil
			}
		},
	},
	{pod: dropLabelKeys}, // 1.29
	{container: func(c *corev1.Container) { c.RestartPolicy = nil }}, // 1.28
}

func dropLabelKeys(pod *corev1.PodSpec) {
	drop := func(required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
		for i := range required {
			required[i].MatchLabelKeys, required[i].MismatchLabelKeys = nil, nil
		}
		for i := range preferred {
			preferred[i].PodAffinityTerm.MatchLabelKeys, preferred[i].PodAffinityTerm.MismatchLabelKeys = nil, nil
		}
	}
	if pod.Affinity == nil {
		return
	}
	if a := pod.Affinity.PodAffinity; a != nil {
		drop(a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if a := pod.Affinity.PodAntiAffinity; a != nil {
		drop(a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
}
