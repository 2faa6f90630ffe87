package kube

import (
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// typed reports whether a kind is one that the controller always watches, and so reads into its Go type.
// Any other may be missing or forbidden, which only the client for unstructured objects copes with.
func typed(kind schema.GroupVersionKind) bool {
	version := kind.GroupVersion()
	return version == corev1.SchemeGroupVersion && kind.Kind != "ResourceQuota" || version == appsv1.SchemeGroupVersion || version == autoscalingv2.SchemeGroupVersion
}

// NewObject returns an empty object of any kind, to read into.
func NewObject(kind schema.GroupVersionKind) client.Object {
	if obj, err := knownKinds.New(kind); err == nil && typed(kind) {
		return obj.(client.Object)
	}
	return Unstructured(kind)
}

// NewList returns an empty list of any kind, to read into.
func NewList(kind schema.GroupVersionKind) client.ObjectList {
	if list, err := knownKinds.New(kind.GroupVersion().WithKind(kind.Kind + "List")); err == nil && typed(kind) {
		return list.(client.ObjectList)
	}
	return UnstructuredList(kind)
}

// PodTemplate returns the template inside a Deployment or a DaemonSet, and nil for any other object.
func PodTemplate(obj client.Object) *corev1.PodTemplateSpec {
	switch obj := obj.(type) {
	case *appsv1.Deployment:
		return &obj.Spec.Template
	case *appsv1.DaemonSet:
		return &obj.Spec.Template
	default:
		return nil
	}
}

// Images lists the images of a template's containers, but for its init containers.
func Images(template *corev1.PodTemplateSpec) (images []string) {
	for _, container := range template.Spec.Containers {
		images = append(images, container.Image)
	}
	return images
}

// Selects reports whether a Service's selector matches a pod's labels. An empty one matches none.
func Selects(selector, pod map[string]string) bool {
	for key, value := range selector {
		if have, found := pod[key]; !found || have != value {
			return false
		}
	}
	return len(selector) > 0
}
