package judge

import (
	"slices"
	"time"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

const (
	primarySuffix = "-primary"
	canarySuffix  = "-canary"
)

// world is the state of the application's namespace, with as much of its past as the rules need.
type world struct {
	options Options
	now     time.Time
	writes  int

	// objects and routes are kept by Kind/name, and the other maps by name. Pods stay when they are deleted, since a slice may still list them.
	objects   map[string]client.Object
	routes    map[string]*route
	pointers  map[string]*unstructured.Unstructured
	services  map[string]*service
	slices    map[string]*discoveryv1.EndpointSlice
	workloads map[string]*workload
	configs   map[string]*config
	pods      map[types.UID]*pod
	// canaries and plans are those of this application.
	canaries map[string]*flaggerv1.Canary
	plans    map[string]*v1alpha1.RevertPlan

	// size is how many pods the traffic needs. It was formerSize until sizedAt.
	size, formerSize int
	sizedAt          time.Time
	promoted         promoted
	// receipt is the one on the target, or nil.
	receipt *v1alpha1.Receipt
	// kept is set from when a kept hand-back is done until it is called off. The target is the user's own meanwhile.
	kept   bool
	keptBy string
	// rolled is set once the apex has selected pods by revert's label, which it first did at sharedAt. Arrived is set from the point of no return.
	rolled, arrived bool
	sharedAt        time.Time
	// peak is the most pods that anyone else has asked of either copy since, or the user during any hand-back.
	peak int
	// scalerEdited is the last change to an autoscaler's settings during a hand-back.
	scalerEdited cause

	asked        asked
	canariesSeen int
	newestCanary time.Time
	// preserved is set once Flagger's copies were left without an owner. Inherited is set if another Canary has them after that: Flagger uses them, and never owns them.
	preserved, inherited bool
	// ownedSince holds when each object that a Canary has owned got its last such owner.
	ownedSince map[types.UID]time.Time
	exposure   exposure
	waiver     bool
	hindrances []hindered
	// webhookBack is until when the webhook does not answer, although the controller runs.
	webhookBack time.Time
	// timing is set if the last event found a state that must not last.
	timing bool
}

func newWorld(options Options) *world {
	return &world{
		options: options,
		objects: map[string]client.Object{}, routes: map[string]*route{}, pointers: map[string]*unstructured.Unstructured{},
		services: map[string]*service{}, slices: map[string]*discoveryv1.EndpointSlice{}, workloads: map[string]*workload{},
		configs: map[string]*config{}, pods: map[types.UID]*pod{}, canaries: map[string]*flaggerv1.Canary{},
		plans: map[string]*v1alpha1.RevertPlan{}, ownedSince: map[types.UID]time.Time{},
	}
}

func kindOf(obj client.Object) string { return obj.GetObjectKind().GroupVersionKind().Kind }

func describe(obj client.Object) string { return kindOf(obj) + "/" + obj.GetName() }

// apply brings the world up to a write, and returns the object as it was before, or nil.
func (w *world) apply(write Write) client.Object {
	w.writes++
	name := describe(write.Object)
	e := event{kind: written, Write: write, before: w.objects[name]}
	if w.objects[name] = write.Object; write.Gone {
		delete(w.objects, name)
	}
	w.noteOwners(e)

	switch obj := write.Object.(type) {
	case *corev1.Pod:
		w.applyPod(e, obj)
	case *appsv1.Deployment, *appsv1.DaemonSet:
		w.applyWorkload(e)
	case *corev1.ConfigMap:
		w.applyConfig(e, obj)
	case *corev1.Service:
		w.applyService(e, obj)
	case *discoveryv1.EndpointSlice:
		w.applySlice(e, obj)
	case *flaggerv1.Canary:
		w.applyCanary(e, obj)
	case *v1alpha1.RevertPlan:
		w.applyPlan(e, obj)
	case *corev1.Namespace:
		w.waiver = w.waiver || deleting(obj)
	default:
		// Flagger's pause is no setting, but a late one stands until revert has answered it.
		pauses := write.By == Flagger && w.scalerEdited.by != User || write.By == Revert && w.scalerEdited.by == Flagger
		if settings, isScaler := scalerSettings(obj); !isScaler {
			w.applyRoute(e)
		} else if former, _ := scalerSettings(e.before); (former != settings || pauses) && w.handingBack() {
			w.scalerEdited = w.causeOf(write)
		}
	}
	return e.before
}

func (w *world) noteOwners(e event) {
	if e.By == GarbageCollector && e.removes() {
		w.noteCollection(e.Object)
	}
	for _, owner := range e.Object.GetOwnerReferences() {
		if owner.Kind == flaggerv1.CanaryKind && (e.before == nil || !ownedBy(e.before, owner.UID)) {
			w.ownedSince[e.Object.GetUID()] = e.At
		}
	}
}

func ownedBy(obj client.Object, uid types.UID) bool {
	return slices.ContainsFunc(obj.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == uid })
}

// byCanaryOrPlan reports whether an owner is a Canary or a plan.
func byCanaryOrPlan(owner metav1.OwnerReference) bool {
	return owner.Kind == flaggerv1.CanaryKind || owner.Kind == v1alpha1.Kind
}

// generated reports whether a Canary owns an object, or has owned it.
func (w *world) generated(obj client.Object) bool {
	_, owned := w.ownedSince[obj.GetUID()]
	return owned
}

// isFlaggersService reports whether a name is that of one of the two Services beside the apex.
func (w *world) isFlaggersService(name string) bool {
	return name == w.options.Service+primarySuffix || name == w.options.Service+canarySuffix
}

// handingBack reports whether a hand-back has begun, and its plan is still there.
func (w *world) handingBack() bool {
	return w.planIn(v1alpha1.PhaseReverting, v1alpha1.PhaseBlocked, v1alpha1.PhaseDone) != nil
}

// planIn returns the first plan, by name, that has one of the phases, or nil.
func (w *world) planIn(phases ...v1alpha1.Phase) (found *v1alpha1.RevertPlan) {
	for _, plan := range w.plans {
		if slices.Contains(phases, plan.Status.Phase) && (found == nil || plan.Name < found.Name) {
			found = plan
		}
	}
	return found
}
