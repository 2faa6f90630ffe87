// Package v1alpha1 holds the RevertPlan API, and the names that revert puts on other objects.
//
// +kubebuilder:object:generate=true
// +groupName=canary-revert.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kind is the kind of a RevertPlan.
const Kind = "RevertPlan"

// GroupVersion is the API that this package describes.
var GroupVersion = schema.GroupVersion{Group: "canary-revert.io", Version: "v1alpha1"}

// AddToScheme registers the RevertPlan types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &RevertPlan{}, &RevertPlanList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
