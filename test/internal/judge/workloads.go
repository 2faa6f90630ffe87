package judge

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// workload is a Deployment or a DaemonSet. It stays when it is deleted. Its methods take nil for one that never was.
type workload struct {
	template *corev1.PodTemplateSpec
	// wanted, ready and current count the pods that it asks for, that are ready, and that have its template.
	wanted, ready, current int
	perNode, deleted       bool
	// mixed is set while it has pods of another template.
	mixed bool
	// resized is the last change of wanted, and cut the last that can stop pods: a shrinking, a new template or the deletion.
	resized, cut cause
	// edited is when anyone but revert last changed the template.
	edited time.Time
	// retemplated is the last change to the template by anyone. Deferred is set while a pause keeps that from stopping pods.
	retemplated cause
	deferred    bool
	// idled is when Flagger last asked for no pods.
	idled time.Time
	// paused is set while revert has it paused, and resumed once anyone else has ended that.
	paused, resumed bool
}

func (w *world) target() *workload  { return w.workloads[w.options.Target] }
func (w *world) primary() *workload { return w.workloads[w.options.Target+primarySuffix] }

func (l *workload) gone() bool { return l == nil || l.deleted }

// whole reports whether it has rolled out at least so many pods, and all are ready.
func (l *workload) whole(size int) bool {
	return !l.gone() && l.wanted >= size && l.ready == l.wanted && l.current == l.wanted && !l.mixed
}

func (l *workload) selectedBy(service *corev1.Service) bool {
	return l != nil && len(service.Spec.Selector) > 0 && labels.ValidatedSetSelector(service.Spec.Selector).Matches(labels.Set(l.template.Labels))
}

func (w *world) applyWorkload(e event) {
	name := e.Object.GetName()
	former := ptr.Deref(w.workloads[name], workload{})
	now := former
	switch obj := e.Object.(type) {
	case *appsv1.Deployment:
		now.template, now.wanted = withoutOurLabel(&obj.Spec.Template), int(ptr.Deref(obj.Spec.Replicas, 1))
		now.mixed = obj.Status.Replicas > obj.Status.UpdatedReplicas
		now.paused = obj.Spec.Paused && (former.paused || obj.Labels[v1alpha1.WasPausedLabel] == "false")
		now.resumed = former.resumed || former.paused && !now.paused && e.By != Revert
		now.ready, now.current = int(obj.Status.ReadyReplicas), int(obj.Status.UpdatedReplicas)
	case *appsv1.DaemonSet:
		now.template, now.wanted, now.perNode = &obj.Spec.Template, int(obj.Status.DesiredNumberScheduled), true
		now.ready, now.current = int(obj.Status.NumberReady), int(obj.Status.UpdatedNumberScheduled)
	}
	now.deleted = e.Gone || deleting(e.Object)

	why := w.causeOf(e.Write)
	retemplated := e.before == nil || e.before.GetGeneration() != e.Object.GetGeneration() && !reflect.DeepEqual(former.template, now.template)
	// A DaemonSet's size follows from its template.
	if now.wanted != former.wanted && !now.perNode || retemplated && now.perNode {
		now.resized = why
	}
	if retemplated || e.removes() || now.wanted < former.wanted && !now.perNode {
		now.cut = why
	}
	if e.By == Flagger && now.wanted == 0 && former.wanted > 0 {
		now.idled = e.At
	}
	if retemplated {
		now.retemplated, now.deferred = why, now.paused
	}
	if (w.rolled || w.handingBack() && e.By == User) && e.By != Revert && now.wanted > former.wanted {
		w.peak = max(w.peak, now.wanted)
	}
	if now.deferred && !now.paused {
		now.cut, now.deferred = now.retemplated, false
	}
	if retemplated && e.By != Revert {
		now.edited = e.At
	}
	w.workloads[name] = &now

	switch name {
	case w.options.Target:
		w.asked.note(e.Object)
		if e.before == nil || e.before.GetAnnotations()[v1alpha1.ReceiptAnnotation] != e.Object.GetAnnotations()[v1alpha1.ReceiptAnnotation] {
			w.receipt = receiptOn(e.Object)
		}
	case w.options.Target + primarySuffix:
		w.waiver = w.waiver || e.removes() && (e.By == User || why.blind && now.selectedBy(w.services[w.options.Service].Service))
		if retemplated {
			w.notePromoted(&now.template.Spec)
		}
	}
	w.resize()
	w.noteArrival()
}

// resize follows the size of the workload that serves, as long as that is not revert's doing.
func (w *world) resize() {
	apex := w.services[w.options.Service]
	if apex == nil || w.options.Expected != nil {
		return
	}
	for _, side := range []*workload{w.primary(), w.target()} {
		if side.gone() || !side.selectedBy(apex.Service) {
			continue
		}
		// A side that shrank while it had no traffic says nothing about the load.
		if side.wanted != w.size && !side.resized.counts && (!apex.selected.counts || side.resized.at.After(apex.selected.at) || w.arrived && side.resized.by == User) {
			if w.now.Sub(w.sizedAt) > statusLag {
				w.formerSize = w.size
			}
			w.size, w.sizedAt = side.wanted, w.now
		}
		return
	}
}

// sizeKnownTo is the size that a write had to allow for.
func (w *world) sizeKnownTo(write cause) int {
	if w.sizedAt.After(write.at.Add(-race)) {
		return min(w.size, w.formerSize)
	}
	return w.size
}

func receiptOn(target client.Object) *v1alpha1.Receipt {
	var receipt v1alpha1.Receipt
	if json.Unmarshal([]byte(target.GetAnnotations()[v1alpha1.ReceiptAnnotation]), &receipt) != nil {
		return nil
	}
	return &receipt
}

// newOutcome returns the outcome, if this is the write with which revert first declares one on the target, and otherwise "".
func (w *world) newOutcome(e event) v1alpha1.Outcome {
	if e.kind != written || e.before == nil || w.receipt == nil || w.kept || e.Object.GetName() != w.options.Target || !isWorkload(e.Object) {
		return ""
	}
	if e.before.GetAnnotations()[v1alpha1.ReceiptAnnotation] == e.Object.GetAnnotations()[v1alpha1.ReceiptAnnotation] {
		return ""
	}
	if former := receiptOn(e.before); former != nil && former.Outcome == w.receipt.Outcome {
		return ""
	}
	return w.receipt.Outcome
}

func isWorkload(obj client.Object) bool {
	return kindOf(obj) == "Deployment" || kindOf(obj) == "DaemonSet"
}

type pod struct {
	*corev1.Pod
	workload string
	// serves is set while it is ready and not deleted.
	serves, gone bool
	// lost is why it last ceased to serve, and relabelled the last change to its labels.
	lost, relabelled cause
	lostAt           time.Time
	// hasTraffic is set while clients reach it. They last did so from trafficFrom to trafficUntil.
	hasTraffic                bool
	trafficFrom, trafficUntil time.Time
}

func (p *pod) primary() bool { return strings.Contains(p.Name, primarySuffix+"-") }

func (p *pod) image() string { return p.Spec.Containers[0].Image }

func (w *world) applyPod(e event, obj *corev1.Pod) {
	p := w.pod(obj.UID)
	if p.Pod != nil && !maps.Equal(p.Labels, obj.Labels) {
		p.relabelled = w.causeOf(e.Write)
	}
	served := p.serves
	p.Pod, p.workload, p.gone = obj, workloadOf(obj), e.Gone
	p.serves = !e.Gone && !deleting(obj) && slices.ContainsFunc(obj.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	if !served || p.serves {
		return
	}
	p.lost = w.causeOf(e.Write)
	if owner := w.workloads[p.workload]; owner != nil && e.removes() && e.By != User {
		p.lost = owner.cut
	}
	p.lostAt = e.At
}

func workloadOf(pod *corev1.Pod) string {
	owner := metav1.GetControllerOfNoCopy(pod)
	switch {
	case owner == nil:
		return ""
	case owner.Kind == "ReplicaSet":
		return owner.Name[:max(0, strings.LastIndex(owner.Name, "-"))]
	default:
		return owner.Name
	}
}

// scalerSettings returns what a hold could change of an HPA or a ScaledObject, and whether obj is one.
func scalerSettings(obj client.Object) (string, bool) {
	if hpa, is := obj.(*autoscalingv2.HorizontalPodAutoscaler); is {
		behavior := ptr.Deref(hpa.Spec.Behavior, autoscalingv2.HorizontalPodAutoscalerBehavior{})
		disabled := func(rules *autoscalingv2.HPAScalingRules) bool {
			return rules != nil && ptr.Deref(rules.SelectPolicy, "") == autoscalingv2.DisabledPolicySelect
		}
		return fmt.Sprint(ptr.Deref(hpa.Spec.MinReplicas, 1), hpa.Spec.MaxReplicas, disabled(behavior.ScaleUp), disabled(behavior.ScaleDown)), true
	}
	if obj == nil || kindOf(obj) != "ScaledObject" {
		return "", false
	}
	// Flagger's own pause is at zero, and a hand-back ends that.
	paused := strings.TrimLeft(obj.GetAnnotations()["autoscaling.keda.sh/paused-replicas"], "0")
	return paused + " " + obj.GetAnnotations()["autoscaling.keda.sh/paused-scale-in"], true
}
