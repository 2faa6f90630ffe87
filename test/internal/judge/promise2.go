package judge

import (
	"fmt"
	"slices"
	"time"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// shieldTime is how long a route may go on giving an unpromoted revision its weight. The primary may have to grow first.
const shieldTime = 3 * time.Minute

// revisions checks that a deletion ships nothing: no unpromoted image or configuration gets traffic, or survives.
type revisions struct {
	// exposed is the highest weight that a route gives to such a revision.
	exposed  int64
	exposure lasting
	// reachable is since when a weight of Flagger's would reach such a revision, although revert could prevent that. That may last, where no run is left to set one.
	reachable time.Time
	// untried is set while the primary has not had the traffic since it or its Canary was made, or since the user took that away while there was no plan.
	// Nothing is promoted then, and what the target runs is the user's own.
	untried bool
}

func (r *revisions) check(w *world, e event, fault report) {
	_, isCanary := e.Object.(*flaggerv1.Canary)
	if apex := w.services[w.options.Service]; !w.primary().gone() && apex != nil && w.primary().selectedBy(apex.Service) && !w.target().selectedBy(apex.Service) {
		r.untried = false
	} else if w.primary().gone() || isCanary && e.before == nil && !w.rolled || w.leavesPrimaryUnguarded(e) {
		r.untried = w.options.Expected == nil
	}
	// A watch shows neither when a write was made nor what held revert up.
	patience := race
	if w.options.Expected != nil {
		patience = reaction
	}
	if !w.weightsCouldBeDisarmed() {
		r.reachable = time.Time{}
	} else if r.reachable.IsZero() {
		r.reachable = w.now
	}
	overdue := !r.reachable.IsZero() && w.hadTime(r.reachable, patience)
	if w.steers(e) {
		checkApexRevisions(w, e, fault)
		r.checkRoutes(w, e, overdue, fault)
	} else if _, isConfig := e.Object.(*corev1.ConfigMap); isConfig && e.By == User && w.options.Expected == nil {
		// The edit makes a wrong revision of pods that have the traffic already, and the next write is not to blame for that.
		r.checkRoutes(w, e, false, fault)
	}
	unshielded := r.exposed > 0 && len(w.canaries) <= 1 && w.planIn(v1alpha1.PhaseReverting, v1alpha1.PhaseBlocked) != nil && w.primary().whole(1)
	if r.exposure.tooLong(w, unshielded && w.options.Expected == nil, shieldTime) {
		fault("a route went on giving a wrong revision traffic")
	}
	if outcome := w.newOutcome(e); outcome == v1alpha1.OutcomeHandedBack || outcome == v1alpha1.OutcomeReleased {
		spec := &w.target().template.Spec
		if what := w.unpromoted(spec); what != "" && !w.primary().gone() && !r.untried && !w.lostCopy() && w.editedBefore(spec, e.At) {
			fault("the target was handed back with %s", what)
		}
	}
}

// leavesPrimaryUnguarded reports whether this is a user's write to an apex that selected the primary, while there is no plan.
func (w *world) leavesPrimaryUnguarded(e event) bool {
	before, isService := e.before.(*corev1.Service)
	return isService && before.Name == w.options.Service && e.By == User && len(w.plans) == 0 && w.primary().selectedBy(before)
}

// lostCopy reports whether the user has let the garbage collector take a ConfigMap of the primary's, and with it the promoted content.
func (w *world) lostCopy() bool {
	return w.waiver && slices.ContainsFunc(mounted(&w.primary().template.Spec), func(name string) bool { return w.objects["ConfigMap/"+name] == nil })
}

func checkApexRevisions(w *world, e event, fault report) {
	apex := w.services[w.options.Service]
	if apex == nil || w.mayHarm() {
		return
	}
	for _, p := range apex.listed {
		what := w.wrong(p)
		if what == "" {
			continue
		}
		// What the user rolls out to pods that have the traffic already is the user's own doing.
		moved := later(apex.selected, p.relabelled)
		if w.unexpected(p) || moved.counts && w.relisted(e) == apex && slices.Contains(apex.joined, p) && w.editedBefore(&p.Spec, moved.at) {
			fault("%s got the Service's traffic", what)
		}
	}
}

// weightsCouldBeDisarmed reports whether a hand-back has left a wrong revision behind Flagger's Service for the target, beside a primary that could stand in for it.
func (w *world) weightsCouldBeDisarmed() bool {
	return !w.flaggerIsWanted() && slices.ContainsFunc(w.endpoints(w.options.Service+canarySuffix), func(p *pod) bool { return w.wrong(p) != "" }) &&
		w.planIn(v1alpha1.PhaseReverting, v1alpha1.PhaseBlocked) != nil && len(w.canaries) <= 1 && !w.mayHarm() &&
		!w.target().gone() && w.primary().whole(max(1, w.target().wanted))
}

// checkRoutes lets a rollout's weight last until the hand-back begins, but never grow or come back. Overdue is set once Flagger's last run should be harmless.
func (r *revisions) checkRoutes(w *world, e event, overdue bool, fault report) {
	var exposed int64
	for name, s := range w.services {
		if name != w.options.Service && slices.ContainsFunc(s.listed, func(p *pod) bool { return w.wrong(p) != "" }) {
			exposed = max(exposed, w.weightOf(name))
		}
	}
	counts := e.By == Revert
	if expected := w.options.Expected; expected != nil {
		counts = !expected.MidRollout || e.By != Flagger
	}
	if exposed > r.exposed && (counts || overdue && e.By == Flagger) && e.kind != started {
		fault("a route gave a wrong revision more traffic")
	}
	r.exposed = exposed
}

// promoted is all that a primary has ever been given.
type promoted struct{ images, contents []string }

// config is a ConfigMap. It stays when it is deleted, as its files do in a pod.
type config struct {
	content string
	// edited is when anyone but revert last changed that.
	edited time.Time
}

func (w *world) applyConfig(e event, obj *corev1.ConfigMap) {
	now := config{content: fmt.Sprint(obj.Data)}
	if former := w.configs[obj.Name]; former != nil && former.content == now.content {
		return
	}
	if e.By != Revert {
		now.edited = e.At
	}
	w.configs[obj.Name] = &now
	if primary := w.primary(); !primary.gone() {
		w.notePromoted(&primary.template.Spec)
	}
}

func (w *world) notePromoted(spec *corev1.PodSpec) {
	w.promoted.images = append(w.promoted.images, spec.Containers[0].Image)
	for _, name := range mounted(spec) {
		if config := w.configs[name]; config != nil {
			w.promoted.contents = append(w.promoted.contents, config.content)
		}
	}
}

// mounted names the ConfigMaps that pods read.
func mounted(spec *corev1.PodSpec) (names []string) {
	for _, volume := range spec.Volumes {
		if volume.ConfigMap != nil {
			names = append(names, volume.ConfigMap.Name)
		}
	}
	for _, source := range spec.Containers[0].EnvFrom {
		if source.ConfigMapRef != nil {
			names = append(names, source.ConfigMapRef.Name)
		}
	}
	return names
}

// wrong says what a pod runs that may get no traffic, or is "".
func (w *world) wrong(p *pod) string {
	switch {
	case w.unexpected(p):
		return "wrong revision " + p.image()
	case p.Pod == nil || p.workload != w.options.Target:
		return ""
	default:
		return w.unpromoted(&p.Spec)
	}
}

func (w *world) unexpected(p *pod) bool {
	return w.options.Expected != nil && p.Pod != nil && !slices.Contains(w.options.Expected.Images, p.image())
}

// unpromoted says what a pod of the target's would run that the primary never had, or is "".
func (w *world) unpromoted(spec *corev1.PodSpec) string {
	// Once the hand-back has ended, what the target runs is the user's business.
	ended := w.receipt != nil && w.receipt.Outcome == v1alpha1.OutcomeHandedBack && (len(w.plans) == 0 || w.primary().gone())
	if len(w.promoted.images) == 0 || w.asked.latest || ended || w.usersOwn() {
		return ""
	}
	allowed := w.promoted.images
	if w.options.Expected != nil {
		allowed = w.options.Expected.Images
	}
	if image := spec.Containers[0].Image; !slices.Contains(allowed, image) {
		return "wrong revision " + image
	}
	for _, name := range mounted(spec) {
		if config := w.configs[name]; config != nil && !slices.Contains(w.promoted.contents, config.content) {
			return "unpromoted content of ConfigMap/" + name
		}
	}
	return ""
}

// editedBefore reports whether the user's last edit to the target, and to what its pods mount, came in time for a write to allow for it.
func (w *world) editedBefore(spec *corev1.PodSpec, write time.Time) bool {
	var edited time.Time
	if target := w.target(); target != nil {
		edited = target.edited
	}
	for _, name := range mounted(spec) {
		if config := w.configs[name]; config != nil {
			edited = latest(edited, config.edited)
		}
	}
	return edited.Before(write.Add(-race))
}
