package controller

import (
	"hash/maphash"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// eventLanes is how many events are sent at once. A broadcaster sends one at a time, and drops
// what it cannot queue: past 1,000, which is less than a hundred hand-backs produce.
const eventLanes = 16

// recorder spreads objects over broadcasters. Each object's events keep their order.
type recorder struct {
	seed         maphash.Seed
	broadcasters []record.EventBroadcaster
	lanes        []record.EventRecorder
}

func newRecorder(scheme *runtime.Scheme, events typedcorev1.EventInterface) *recorder {
	r := &recorder{seed: maphash.MakeSeed()}
	for range eventLanes {
		// By default an object's 26th event is dropped, and similar ones are merged from the 10th.
		broadcaster := record.NewBroadcaster(record.WithCorrelatorOptions(record.CorrelatorOptions{BurstSize: 100, QPS: 0.1, MaxEvents: 50, LRUCacheSize: 128}))
		broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: events})
		r.broadcasters = append(r.broadcasters, broadcaster)
		r.lanes = append(r.lanes, broadcaster.NewRecorder(scheme, corev1.EventSource{Component: v1alpha1.FieldManager}))
	}
	return r
}

func (r *recorder) stop() {
	for _, broadcaster := range r.broadcasters {
		broadcaster.Shutdown()
	}
}

func (r *recorder) Event(obj runtime.Object, severity, reason, message string) {
	r.AnnotatedEventf(obj, nil, severity, reason, "%s", message)
}

func (r *recorder) Eventf(obj runtime.Object, severity, reason, format string, args ...any) {
	r.AnnotatedEventf(obj, nil, severity, reason, format, args...)
}

func (r *recorder) AnnotatedEventf(obj runtime.Object, annotations map[string]string, severity, reason, format string, args ...any) {
	lane := maphash.Comparable(r.seed, obj.(client.Object).GetUID()) % eventLanes
	r.lanes[lane].AnnotatedEventf(obj, annotations, severity, reason, format, args...)
}
