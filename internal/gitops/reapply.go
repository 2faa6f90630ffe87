package gitops

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/canary-revert/revert/internal/kube"
)

// This file shows whether a Canary was applied while it was being deleted. Flux and Argo CD create it again by themselves.

const kubectlOnClient = "kubectl-client-side-apply"

// AppliesOnce reports whether a field manager applies a manifest only when it is told to.
func AppliesOnce(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == kubectlOnClient || entry.Manager == "helm-controller" || Applies(entry) && !Reconciles(entry)
}

// ForgetApplies edits an object that is being deleted, so that applying the same manifest again is a write, and shows.
// That cannot be had for Helm's client-side apply, which compares only its own manifests.
func ForgetApplies(obj metav1.Object) {
	entries := obj.GetManagedFields()
	// To kubectl this is the same manifest, and yet a text that it must write again.
	if applied := obj.GetAnnotations()[corev1.LastAppliedConfigAnnotation]; applied != "" &&
		slices.ContainsFunc(entries, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == kubectlOnClient }) {
		kube.Annotate(obj, corev1.LastAppliedConfigAnnotation, strings.TrimSpace(applied)+" ")
	}
	if others := slices.DeleteFunc(slices.Clone(entries), func(entry metav1.ManagedFieldsEntry) bool { return AppliesOnce(entry) && onServer(entry) }); len(others) > 0 {
		obj.SetManagedFields(others)
	}
}

// AppliedSinceDeletion returns the field manager that has applied a Canary since it was deleted, or "".
// A target that its Helm release has created since shows that too. Forgotten says that ForgetApplies has been stored.
func AppliedSinceDeletion(canary, target metav1.Object, forgotten bool) string {
	deleted := canary.GetDeletionTimestamp()
	if deleted == nil {
		return ""
	}
	for _, entry := range canary.GetManagedFields() {
		// An apply that changes no value gets no time, so it shows only as an entry that is back.
		if AppliesOnce(entry) && (deleted.Before(entry.Time) || forgotten && entry.Time == nil) {
			return entry.Manager
		}
	}
	if InHelmRelease(canary) && SameHelmRelease(target, canary) && target.GetCreationTimestamp().After(deleted.Time) {
		return helmManager
	}
	return ""
}
