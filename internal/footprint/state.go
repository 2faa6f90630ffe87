package footprint

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/workload"
)

// Traffic is what the apex offers to clients.
type Traffic struct {
	// Ready counts its ready endpoints, and Primary those of them that are the primary's.
	Ready   int `json:"readyEndpoints"`
	Primary int `json:"primaryEndpoints"`
}

// TrafficOf returns nil where endpoints do not tell: for Knative, and for a Service without a selector.
func TrafficOf(ctx context.Context, reader client.Reader, plan *v1alpha1.RevertPlan) (*Traffic, error) {
	if plan.Spec.Service == "" || plan.Spec.Target.APIVersion == workload.KnativeService.GroupVersion().String() {
		return nil, nil
	}
	apex, err := kube.Find(ctx, reader, plan.Namespace, plan.Spec.Service, &corev1.Service{})
	switch {
	case err != nil || apex != nil && len(apex.Spec.Selector) == 0:
		return nil, err
	case apex == nil:
		return &Traffic{}, nil
	}
	serving, err := kube.ReadyPods(ctx, reader, plan.Namespace, apex.Name)
	if err != nil {
		return nil, err
	}
	primary, err := kube.ReadyPods(ctx, reader, plan.Namespace, apex.Name+workload.PrimarySuffix)
	return &Traffic{Ready: serving.Len(), Primary: serving.Intersection(primary).Len()}, err
}

// ReceiptOn returns the receipt that a hand-back left on its target, or nil.
func ReceiptOn(target metav1.Object) *v1alpha1.Receipt {
	receipt := &v1alpha1.Receipt{}
	if json.Unmarshal([]byte(target.GetAnnotations()[v1alpha1.ReceiptAnnotation]), receipt) != nil {
		return nil
	}
	return receipt
}
