package kube

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// EventsSince lists the events about one object that last happened in or after the second of since.
func EventsSince(ctx context.Context, live client.Reader, namespace string, about types.UID, since time.Time) ([]corev1.Event, error) {
	var list corev1.EventList
	if err := live.List(ctx, &list, client.InNamespace(namespace), client.MatchingFields{"involvedObject.uid": string(about)}); err != nil {
		return nil, fmt.Errorf("list events: %w", err)
	}
	var recent []corev1.Event
	for _, event := range list.Items {
		if !event.LastTimestamp.Time.Before(since.Truncate(time.Second)) {
			recent = append(recent, event)
		}
	}
	return recent, nil
}
