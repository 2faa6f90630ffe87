package gitops

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Tool is a program that applies manifests, by the name under which users know it.
type Tool string

// The tools.
const (
	ArgoCD  Tool = "Argo CD"
	Flux    Tool = "Flux"
	Helm    Tool = "Helm"
	Kubectl Tool = "kubectl"
)

const (
	fluxManager    = "kustomize-controller"
	helmManager    = "helm"
	argoTrackingID = "argocd.argoproj.io/tracking-id"
)

// ToolOf returns the one that applies an object, or "". Only the managed fields show Argo CD's label, whose key is a setting.
func ToolOf(obj metav1.Object) Tool {
	managers, annotations := obj.GetManagedFields(), obj.GetAnnotations()
	_, fluxes := KustomizationOf(obj)
	switch {
	case annotations[argoTrackingID] != "" || slices.ContainsFunc(managers, IsArgo):
		return ArgoCD
	case fluxes || slices.ContainsFunc(managers, Reconciles):
		return Flux
	case annotations[helmName] != "":
		return Helm
	case hasLastApplied(obj) || slices.ContainsFunc(managers, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == "kubectl" && Applies(entry) }):
		return Kubectl
	default:
		return ""
	}
}

// IsArgo reports whether a field manager is Argo CD's.
func IsArgo(entry metav1.ManagedFieldsEntry) bool {
	return Reconciles(entry) && strings.HasPrefix(entry.Manager, "argocd-")
}

// HelmOnServer reports whether a field manager is Helm's, and applies as Helm 4 does by default.
func HelmOnServer(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == helmManager && onServer(entry)
}

// HelmOnClient reports whether a field manager is Helm's or Flux's copy of it, and applies as Helm 3 does.
func HelmOnClient(entry metav1.ManagedFieldsEntry) bool {
	return (entry.Manager == helmManager || entry.Manager == "helm-controller") && !onServer(entry)
}

// SameHelmRelease reports whether obj has the marks of another object's Helm release.
func SameHelmRelease(obj, as metav1.Object) bool {
	own, theirs := obj.GetAnnotations(), as.GetAnnotations()
	return own[helmName] == theirs[helmName] && own[helmNamespace] == theirs[helmNamespace] && obj.GetLabels()[managedBy] == "Helm"
}

// SyncedBy returns the tool that keeps an object as Git has it, unasked, or "".
func SyncedBy(obj metav1.Object) Tool {
	// Flux's Helm controller writes again only in an upgrade.
	_, fluxes := KustomizationOf(obj)
	if tool := ToolOf(obj); tool == ArgoCD || fluxes {
		return tool
	}
	return ""
}

// InHelmRelease reports whether an object has the marks with which a release of Helm's may adopt it.
func InHelmRelease(obj metav1.Object) bool { return obj.GetAnnotations()[helmName] != "" }

// HelmReleaseOf returns the release that those marks name.
func HelmReleaseOf(obj metav1.Object) client.ObjectKey {
	return client.ObjectKey{Namespace: obj.GetAnnotations()[helmNamespace], Name: obj.GetAnnotations()[helmName]}
}
