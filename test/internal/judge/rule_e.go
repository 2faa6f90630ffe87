package judge

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// checkEvidence checks that revert goes by what the cluster shows, whatever the Canary's spec or the plan's records say:
// all that the primary needs is kept for it, and all that was Flagger's is dealt with in the end.
func checkEvidence(w *world, e event, fault report) {
	if w.waived() {
		return
	}
	if _, isConfig := e.Object.(*corev1.ConfigMap); isConfig && e.removes() && (e.By == Revert || e.By == GarbageCollector) {
		for _, side := range []*workload{w.primary(), w.target()} {
			if !side.gone() && slices.Contains(mounted(&side.template.Spec), e.Object.GetName()) {
				fault("%s was deleted while a workload mounted it", describe(e.Object))
			}
		}
	}
	if e.kind != settled || len(w.canaries) > 0 || len(w.plans) > 0 || w.receipt == nil || w.receipt.Outcome != v1alpha1.OutcomeHandedBack {
		return
	}
	// Rule I is about a selector that was written back.
	if apex := w.services[w.options.Service]; apex != nil && apex.selected.by != User && !w.target().selectedBy(apex.Service) {
		fault("the receipt said that the target was handed back, but the Service did not select it")
	}
	for name, obj := range w.objects {
		isCopy := w.generated(obj) && (strings.HasSuffix(name, primarySuffix) || strings.HasSuffix(name, canarySuffix))
		// Once a copy is preserved, only a primary that mounts it shows that it is Flagger's.
		if _, isConfig := obj.(*corev1.ConfigMap); isConfig && w.preserved && !slices.Contains(mounted(&w.primary().template.Spec), obj.GetName()) {
			isCopy = false
		}
		// A refusal may keep revert from a copy that nothing owns any more.
		if slices.ContainsFunc(obj.GetOwnerReferences(), byCanaryOrPlan) || isCopy && !w.everRefused() && !w.inherited {
			fault("%s was left behind", name)
		}
	}
}
