package controller

import (
	"context"
	"hash/maphash"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// eventLanes is how many broadcasters each severity has. One sends an event at a time, and drops
// what it cannot queue: past 1,000, which is less than a hundred hand-backs produce.
var eventLanes = map[string]int{corev1.EventTypeNormal: 12, corev1.EventTypeWarning: 4}

// Normal events are paced, so that telling of a fleet's hand-back does not slow it down. Warnings never wait for them.
const normalEventsPerSecond, normalEventBurst = 20, 50

// eventSender spreads objects over broadcasters. Each object's events of one severity keep their order.
type eventSender struct {
	seed         maphash.Seed
	broadcasters []record.EventBroadcaster
	lanes        map[string][]record.EventRecorder
}

// addEvents returns a recorder that stops with the manager.
func addEvents(mgr manager.Manager) (record.EventRecorder, error) {
	scheme, config := mgr.GetScheme(), Tuned(mgr.GetConfig())
	paced := rest.CopyConfig(config)
	paced.QPS, paced.Burst = normalEventsPerSecond, normalEventBurst
	r := &eventSender{seed: maphash.MakeSeed(), lanes: map[string][]record.EventRecorder{}}
	for severity, config := range map[string]*rest.Config{corev1.EventTypeNormal: paced, corev1.EventTypeWarning: config} {
		core, err := typedcorev1.NewForConfig(config)
		if err != nil {
			return nil, err
		}
		for range eventLanes[severity] {
			// By default an object's 26th event is dropped, and similar ones are merged from the 10th.
			broadcaster := record.NewBroadcaster(record.WithCorrelatorOptions(record.CorrelatorOptions{BurstSize: 100, QPS: 0.1, MaxEvents: 50, LRUCacheSize: 64}))
			broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: core.Events("")})
			r.broadcasters = append(r.broadcasters, broadcaster)
			r.lanes[severity] = append(r.lanes[severity], broadcaster.NewRecorder(scheme, corev1.EventSource{Component: v1alpha1.FieldManager}))
		}
	}
	return r, mgr.Add(r)
}

// Start implements manager.Runnable.
func (r *eventSender) Start(ctx context.Context) error {
	<-ctx.Done()
	for _, broadcaster := range r.broadcasters {
		broadcaster.Shutdown()
	}
	return nil
}

func (r *eventSender) Event(obj runtime.Object, severity, reason, message string) {
	r.AnnotatedEventf(obj, nil, severity, reason, "%s", message)
}

func (r *eventSender) Eventf(obj runtime.Object, severity, reason, format string, args ...any) {
	r.AnnotatedEventf(obj, nil, severity, reason, format, args...)
}

func (r *eventSender) AnnotatedEventf(obj runtime.Object, annotations map[string]string, severity, reason, format string, args ...any) {
	lane := maphash.Comparable(r.seed, obj.(client.Object).GetUID()) % uint64(eventLanes[severity])
	r.lanes[severity][lane].AnnotatedEventf(obj, annotations, severity, reason, format, args...)
}
