package kube

import (
	"context"
	"fmt"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ReadyPods returns the pods that a Service's EndpointSlices offer for new connections.
func ReadyPods(ctx context.Context, reader client.Reader, namespace, service string) (sets.Set[types.UID], error) {
	var slices discoveryv1.EndpointSliceList
	if err := reader.List(ctx, &slices, client.InNamespace(namespace), client.MatchingLabels{discoveryv1.LabelServiceName: service}); err != nil {
		return nil, fmt.Errorf("list the EndpointSlices of Service/%s: %w", service, err)
	}
	pods := sets.New[types.UID]()
	for _, slice := range slices.Items {
		for _, endpoint := range slice.Endpoints {
			if endpoint.TargetRef != nil && ptr.Deref(endpoint.Conditions.Ready, true) {
				pods.Insert(endpoint.TargetRef.UID)
			}
		}
	}
	return pods, nil
}
