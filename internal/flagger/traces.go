package flagger

import (
	"bytes"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file recognises Flagger's work where no Canary is left to tell of it.

// Touched reports whether Flagger has written an object. A backup may have lost the managed fields, and a replace the annotations.
func Touched(obj metav1.Object) bool {
	return Marked(obj) || slices.ContainsFunc(obj.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == Name })
}

// Wrote reports whether Flagger has set a field or an annotation of that name, and nobody has changed it since.
func Wrote(obj metav1.Object, field string) bool {
	return slices.ContainsFunc(obj.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == Name && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+field+`"`))
	})
}

// MadePrimary reports whether a template is that of a primary. A workload that its user has named so lacks the annotation.
func MadePrimary(template *corev1.PodTemplateSpec) bool {
	return template.Annotations[PromotionID] != ""
}
