package judge

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// This file tells the harm that revert has done, or allowed, from the harm that a run has injected.
//
// A wrong write of revert's is excused only by a race that no program could win. Something that revert has left
// undone is also excused while it was hindered. And a waiver ends the promise of traffic altogether.

// Actor is who made a write.
type Actor int

// The actors.
const (
	// Unknown is for a write whose author a watch does not show.
	Unknown Actor = iota
	Revert
	Flagger
	// User is also whatever makes a pod fail.
	User
	GarbageCollector
	Autoscaler
	// Kubernetes is any other of its controllers. They only pass on what another actor has caused.
	Kubernetes
)

const (
	// race is the longest time between revert's look at the API server and the write that it bases on that.
	race = 2 * time.Second
	// statusLag is how long a lost pod may take to show in its workload's status, and be acted on.
	statusLag = 7 * time.Second
	// reaction is how long an unhindered revert takes to answer a change that it watches, or that one of its lists shows.
	reaction = 10 * time.Second
)

// cause is the write to which a change goes back.
type cause struct {
	by Actor
	at time.Time
	// counts is set if revert answers for any harm that comes of it.
	counts bool
	// number orders the writes of one instant. Blind is set if the user had changed the apex's selector since revert's look, a moment before.
	number int
	blind  bool
}

func later(a, b cause) cause {
	if a.at.After(b.at) {
		return a
	}
	return b
}

// causeOf judges a write at the moment at which it is made.
func (w *world) causeOf(write Write) cause {
	return cause{by: write.By, at: write.At, counts: w.answersFor(write), number: w.writes, blind: isWorkload(write.Object) && w.pointedSinceLook()}
}

func (w *world) answersFor(write Write) bool {
	switch {
	case w.options.Expected != nil, write.By == Revert, write.By == GarbageCollector:
		return true
	case write.By == Flagger && w.promotesOurSize(write):
		return w.flaggerIsFenced()
	// Until revert has moved the traffic, Flagger and the autoscalers are doing their job.
	case !w.movedByRevert():
		return false
	// Its last run may even outlast the Canary.
	case write.By == Flagger:
		return (w.handingBack() || len(w.canaries) == 0) && w.flaggerIsFenced() && !w.successorIsFree()
	case write.By == Autoscaler:
		return w.handingBack() && w.shouldBeHeld()
	default:
		return false
	}
}

// promotesOurSize reports whether a write shrinks the primary to a size that revert has given the target. Flagger's promotion copies that.
func (w *world) promotesOurSize(write Write) bool {
	primary, is := write.Object.(*appsv1.Deployment)
	return is && primary.Name == w.options.Target+primarySuffix && w.handingBack() && !w.target().gone() && w.target().resized.by == Revert &&
		int(*primary.Spec.Replicas) == w.target().wanted && w.target().wanted < w.size
}

// shouldBeHeld reports whether revert answers for what an autoscaler does. It does not once the receipt is written, nor where
// the autoscaler only follows an edit that revert could not prevent, or takes back pods that the user has added by hand.
func (w *world) shouldBeHeld() bool {
	plan := w.planIn(v1alpha1.PhaseReverting, v1alpha1.PhaseBlocked)
	ended := w.receipt != nil || plan != nil && plan.Status.Receipt != nil
	edited := w.scalerEdited.by == User || w.scalerEdited.by == Flagger && !w.scalerEdited.counts
	return !ended && !edited && (w.target() == nil || w.target().resized.by != User)
}

// movedByRevert reports whether revert has pointed the apex at pods of the target.
func (w *world) movedByRevert() bool {
	apex := w.services[w.options.Service]
	return apex != nil && apex.selected.by == Revert && !w.primary().selectedBy(apex.Service)
}

// flaggerIsFenced is false if the user has told revert not to wait for Flagger, or has Flagger's own finalizer race it.
func (w *world) flaggerIsFenced() bool {
	return !w.asked.accepts(v1alpha1.ReasonFlaggerRunning) && !w.asked.flaggersFinalizer
}

// successorIsFree reports whether a new Canary has come, whose Flagger revert does not stop.
// It does so only while the primary lacks the pods that a roll has taken.
func (w *world) successorIsFree() bool {
	return w.canariesSeen > 1 && (!w.rolled || !w.hadTime(w.newestCanary, reaction))
}

// injectedLosses counts the pods that were lost, through no fault of revert's, too late for a write of its to allow for.
func (w *world) injectedLosses(write cause) (lost int) {
	for _, pod := range w.pods {
		if !pod.serves && !pod.lost.counts && pod.lostAt.After(write.at.Add(-statusLag)) {
			lost++
		}
	}
	return lost
}

// Look notes that revert has read a Service from the API server, or written one, which checks its version.
func (j *Judge) Look(service string, now time.Time) {
	if s := j.world.services[service]; s != nil {
		s.lookedAt, s.unseen = now, false
	}
}

// pointedSinceLook reports whether the user has changed the apex's selector between revert's last look, a moment ago, and now.
func (w *world) pointedSinceLook() bool {
	apex := w.services[w.options.Service]
	return apex != nil && apex.unseen && apex.selected.by == User && w.now.Sub(apex.lookedAt) <= race
}

// Hindrance is something that keeps revert from its work.
type Hindrance int

const (
	// Outage is for a controller that is down, lags, or meets errors that pass.
	Outage Hindrance = iota
	// Refusal is for requests that are forbidden, other than those for the Canary and the plan. A way out must work regardless.
	Refusal
)

type hindered struct {
	by       Hindrance
	from, to time.Time
}

// Hinder excuses what revert leaves undone during a time. That should include its backoff afterwards.
func (j *Judge) Hinder(by Hindrance, from, to time.Time) {
	j.world.hindrances = append(j.world.hindrances, hindered{by, from, to})
}

// hadTime reports whether revert has been unhindered for a while, without a break, at any time since a moment.
func (w *world) hadTime(since time.Time, needed time.Duration, despite ...Hindrance) bool {
	return w.hadTimeBetween(since, w.now, needed, despite...)
}

func (w *world) hadTimeBetween(from, to time.Time, needed time.Duration, despite ...Hindrance) bool {
	for _, h := range w.hindrances {
		switch {
		case slices.Contains(despite, h.by) || h.from.After(to):
		case h.from.Sub(from) >= needed:
			return true
		default:
			from = latest(from, h.to)
		}
	}
	return to.Sub(from) >= needed
}

// lasting times a state that must not go on for long.
type lasting struct{ since time.Time }

// tooLong notes whether the state holds now, and reports whether revert has had the time to end it.
func (l *lasting) tooLong(w *world, holds bool, limit time.Duration, despite ...Hindrance) bool {
	switch {
	case !holds:
		l.since = time.Time{}
	case l.since.IsZero():
		l.since = w.now
	}
	w.timing = w.timing || holds
	return holds && w.hadTime(l.since, limit, despite...)
}

// waived reports whether the user has accepted an outage, or has taken away what revert would need to prevent one.
func (w *world) waived() bool {
	return w.waiver || w.options.Target != "" && w.target().gone()
}

// mayHarm is waived for the two promises about traffic, on which a test with expectations has the last word.
func (w *world) mayHarm() bool { return w.options.Expected == nil && w.waived() }

// noteCollection waives the promises if the garbage collector takes an object that revert had no chance to anchor.
func (w *world) noteCollection(obj client.Object) {
	since, owned := w.ownedSince[obj.GetUID()]
	if !owned {
		return
	}
	exposure := w.exposure
	if exposure.unguarded || !exposure.at.IsZero() && !w.hadTimeBetween(latest(since, exposure.guardedSince), exposure.at, reaction) {
		w.waiver = true
	}
}

// exposure is how a Canary's deletion left its objects to the garbage collector.
type exposure struct {
	// guardedSince is when the user last opted in, or deleted the plan.
	guardedSince time.Time
	// unguarded is set if the Canary was deleted without revert's finalizer, or after opting out.
	unguarded bool
	// at is when anchors became the only protection: the Canary was deleted in the foreground or to orphan them, or lost its finalizers.
	at time.Time
}

func deleting(obj metav1.Object) bool { return obj.GetDeletionTimestamp() != nil }

// removes reports whether this is the write with which an object's deletion begins.
func (e event) removes() bool {
	return e.kind == written && e.before != nil && !deleting(e.before) && (e.Gone || deleting(e.Object))
}
