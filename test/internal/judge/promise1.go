package judge

import "slices"

// requests checks that no request is dropped: the apex keeps its capacity, and no route sends traffic where no pod is.
type requests struct {
	// dead holds the backends, as route and Service, that get traffic and have no ready endpoint.
	dead map[[2]string]bool
	// removed holds why each route was last deleted.
	removed map[string]cause
}

func (r *requests) check(w *world, e event, fault report) {
	if e.kind == started {
		r.removed = map[string]cause{}
	}
	if e.removes() {
		r.removed[describe(e.Object)] = w.causeOf(e.Write)
	}
	// A waiver may end, so the routes are still followed.
	if w.mayHarm() {
		fault = func(string, ...any) {}
	}
	if e.kind == stopped {
		r.checkRoutesStay(w, fault)
	}
	if w.steers(e) {
		checkApex(w, e, fault)
		r.checkRoutes(w, e, fault)
	}
}

func checkApex(w *world, e event, fault report) {
	apex, expected := w.services[w.options.Service], w.options.Expected
	switch {
	case apex == nil:
		if expected != nil || e.kind == written && describe(e.Object) == "Service/"+w.options.Service && w.causeOf(e.Write).counts {
			fault("the Service was deleted")
		}
	case e.kind == started && expected != nil && w.size == 0:
		fault("the Service had no ready endpoint to begin with")
	case w.relisted(e) == apex && len(apex.left) > len(apex.joined):
		checkCapacity(w, apex, fault)
	}
}

// checkCapacity judges a loss of endpoints.
func checkCapacity(w *world, apex *service, fault report) {
	why, ready := apex.whyLeft(), len(apex.listed)
	least := w.sizeKnownTo(why)
	if expected := w.options.Expected; expected != nil {
		least -= expected.MayLack
	} else {
		// A node that is down for both copies, or was until a moment ago, is nobody's fault.
		if least -= w.asked.mayLack(least); w.primary() != nil && w.primary().perNode {
			had := slices.Concat(without(apex.listed, apex.joined), apex.left)
			least = min(least, len(slices.DeleteFunc(had, func(p *pod) bool { return p.primary() && p.trafficFrom.After(why.at.Add(-race)) })))
		}
		ready += w.injectedLosses(why) - w.unadmitted(apex)
	}
	switch {
	case (!why.counts || w.mayLackAll(why) || w.lostRace(apex, why)) && w.options.Expected == nil:
	case ready == 0:
		fault("the Service had no ready endpoint")
	// A new template that was written while nothing served has left its own rollout to choose how many pods are missing.
	case w.options.Expected == nil && w.target() != nil && why == w.target().retemplated && apex.emptyUntil.After(why.at):
	case ready < least:
		fault("ready endpoints dropped below %d", least)
	}
}

// mayLackAll reports whether a roll is allowed to have every pod missing.
func (w *world) mayLackAll(why cause) bool {
	size := w.sizeKnownTo(why)
	return w.rolled && size > 0 && w.asked.mayLack(size) >= size
}

// lostRace reports whether a Service lost endpoints to another writer's selector, in a way that revert could not prevent.
func (w *world) lostRace(s *service, why cause) bool {
	return w.justPointed(s) || s.pointedTooLate(why) || s.relapsed(why)
}

// justPointed reports whether a user has changed a Service's selector during a roll, too recently for any request to have shown it.
func (w *world) justPointed(s *service) bool {
	return w.rolled && s.selected.by == User && w.now.Sub(s.selected.at) <= race
}

// pointedTooLate reports whether a user has pointed a Service at pods that a write had told to stop, or was about to with no way of knowing. Rule I is about that.
func (s *service) pointedTooLate(stop cause) bool {
	return s.selected.by == User && (s.selected.number > stop.number || stop.blind)
}

// relapsed reports whether a run of Flagger's has brought back an outage that revert had ended a moment before. Waiting for that run would have ended it no sooner.
func (s *service) relapsed(why cause) bool {
	return why.by == Flagger && why == s.selected && why.at.Sub(s.emptyUntil) <= race
}

func (r *requests) checkRoutes(w *world, e event, fault report) {
	dead := map[[2]string]bool{}
	for name, route := range w.routes {
		if len(route.weights) == 0 && (w.options.Expected != nil || e.By == Revert && describe(e.Object) == name) {
			fault("%s led to none of the Services", name)
		}
		for backend, weight := range route.weights {
			s, key := w.services[backend], [2]string{name, backend}
			dead[key] = weight > 0 && len(w.endpoints(backend)) == 0
			// Rule B is about a Service that is gone.
			if s != nil && dead[key] && !r.dead[key] && r.answersFor(w, e, name, s) {
				fault("%s sent traffic to %s, which had no ready endpoint", name, backend)
			}
		}
	}
	r.dead = dead
}

// answersFor reports whether it is revert's fault that a route has come to lead to a Service without endpoints.
func (r *requests) answersFor(w *world, e event, route string, s *service) bool {
	switch {
	case w.options.Expected != nil:
		return true
	// Rule I is about a route that is written back to pods that are stopping.
	case w.relisted(e) == s && w.writtenBack(w.routes[route]):
		return false
	case w.relisted(e) == s:
		return s.emptied.counts && w.injectedLosses(s.emptied) == 0 && !w.mayLackAll(s.emptied) && !w.lostRace(s, s.emptied)
	// Flagger's last run cannot be stopped, so the pods that it has seen must stay.
	case e.By == Flagger:
		return s.emptied.by == Revert && w.handingBack() && w.canariesSeen == 1 && w.flaggerIsFenced()
	}
	for key, dead := range r.dead {
		if dead && key[0] == route {
			return false // It only led elsewhere to no pod.
		}
	}
	return e.By == Revert && w.injectedLosses(w.causeOf(e.Write)) == 0
}

func (r *requests) checkRoutesStay(w *world, fault report) {
	for _, route := range w.options.Routes {
		if name := route.String(); w.routes[name] == nil && !route.MayGo && (w.options.Expected != nil || r.removed[name].counts) {
			fault("%s was deleted", name)
		}
	}
}
