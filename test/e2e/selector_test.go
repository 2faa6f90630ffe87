package e2e

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// selectorLog records each workload to which the apex's selector is moved.
type selectorLog struct {
	s *scenario

	mu       sync.Mutex
	moved    []string
	versions []string
}

func (s *scenario) logSelector() *selectorLog {
	s.t.Helper()
	apex := fields.OneTermEqualSelector(metav1.ObjectNameField, s.Apex())
	var list corev1.ServiceList
	s.must(s.Client.List(s.t.Context(), &list, &client.ListOptions{Namespace: s.Namespace, FieldSelector: apex}))
	require.Len(s.t, list.Items, 1)
	watcher, err := watchtools.NewRetryWatcherWithContext(s.t.Context(), list.ResourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
			return s.Client.Watch(ctx, &corev1.ServiceList{}, &client.ListOptions{Namespace: s.Namespace, FieldSelector: apex, Raw: &raw})
		},
	})
	s.must(err)

	l := &selectorLog{s: s, versions: []string{list.Items[0].ResourceVersion}}
	var watching sync.WaitGroup
	watching.Go(func() { l.record(watcher, list.Items[0].Spec.Selector["app"]) })
	s.t.Cleanup(func() {
		watching.Wait()
		if s.t.Failed() {
			s.t.Logf("the selector moved %d times", len(l.moved))
		}
	})
	return l
}

func (l *selectorLog) record(watcher watch.Interface, selected string) {
	for event := range watcher.ResultChan() {
		apex, isService := event.Object.(*corev1.Service)
		if !isService {
			continue
		}
		l.mu.Lock()
		l.versions = append(l.versions, apex.ResourceVersion)
		if now := apex.Spec.Selector["app"]; now != selected {
			selected, l.moved = now, append(l.moved, now)
		}
		l.mu.Unlock()
	}
}

// moves returns them all, once the watch has caught up with the API server.
func (l *selectorLog) moves() (moved []string) {
	l.s.t.Helper()
	apex := get(l.s, l.s.ServiceNamed(l.s.Apex()))
	require.NotNil(l.s.t, apex)
	require.Eventually(l.s.t, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		moved = slices.Clone(l.moved)
		return slices.Contains(l.versions, apex.ResourceVersion)
	}, 2*time.Minute, 100*time.Millisecond, "the watch of the apex never caught up")
	return moved
}

// awaitSelected waits until the apex selects a workload's pods.
func (s *scenario) awaitSelected(workload string) {
	s.t.Helper()
	await(s, s.ServiceNamed(s.Apex()), "a selector for "+workload, func(apex *corev1.Service) bool { return apex.Spec.Selector["app"] == workload })
}
