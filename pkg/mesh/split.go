package mesh

import (
	"reflect"
	"slices"
)

// split describes a weighted list of backends, which is how nearly every provider divides traffic.
type split struct {
	// list is the field of a rule that holds the backends.
	list string
	// unsetWeight is the weight of a backend that states none.
	unsetWeight int64
	// service returns the Service in the application's namespace that a backend names, or "".
	service func(app App, backend node) string
	// rename points a backend at another Service.
	rename func(app App, backend node, service string)
}

// backends lists the Services that rules name, at any weight.
func (s split) backends(app App, rules ...node) []string {
	var services []string
	for _, rule := range rules {
		for _, backend := range rule.children(s.list) {
			services = append(services, s.service(app, backend))
		}
	}
	return services
}

func (s split) find(app App, rule node, service string) node {
	for _, backend := range rule.children(s.list) {
		if s.service(app, backend) == service {
			return backend
		}
	}
	return nil
}

// shield gives the canary's weight to the primary.
func (s split) shield(app App, rules ...node) {
	for _, rule := range rules {
		switch primary, canary := s.find(app, rule, app.Primary), s.find(app, rule, app.Canary); {
		case canary == nil:
		case primary == nil:
			s.rename(app, canary, app.Primary)
		case canary.number("weight", s.unsetWeight) > 0:
			primary.set("weight", primary.number("weight", s.unsetWeight)+canary.number("weight", s.unsetWeight))
			canary.set("weight", int64(0))
		}
	}
}

// merge replaces the primary and the canary by the apex, which takes the primary's settings and both weights.
func (s split) merge(app App, rules ...node) {
	for _, rule := range rules {
		s.shield(app, rule)
		rule.remove(s.list, func(backend node) bool { return s.service(app, backend) == app.Canary })
		for _, backend := range rule.children(s.list) {
			if s.service(app, backend) == app.Primary {
				s.rename(app, backend, app.Apex)
			}
		}
	}
}

// ruleList describes an ordered list of rules, to which Flagger adds for A/B tests and session affinity.
type ruleList struct {
	split
	// rules is the field of the spec that holds them, and matches the field of a rule that holds its conditions.
	rules, matches string
	// narrowing are the fields of a condition in which Flagger's extra rules differ from its default one.
	narrowing []string
	// unstick removes session affinity's cookies from a rule.
	unstick func(rule node)
}

// revert sends every rule to the apex. Flagger's extra rules, which stand just before its default
// one, then say nothing that the default does not, and are dropped.
func (l ruleList) revert(app App, spec node) {
	rules := spec.children(l.rules)
	namedCanary, last := make([]bool, len(rules)), -1
	for i, rule := range rules {
		if slices.ContainsFunc(l.backends(app, rule), app.Generated) {
			namedCanary[i], last = l.find(app, rule, app.Canary) != nil, i
			l.unstick(rule)
			l.merge(app, rule)
		}
	}

	first := last
	for first > 0 && namedCanary[first-1] && l.repeats(rules[first-1], rules[last]) {
		first--
	}
	position := -1
	spec.remove(l.rules, func(node) bool {
		position++
		return first <= position && position < last
	})
}

// repeats reports whether rule does what fallback does, for a narrower set of requests.
func (l ruleList) repeats(rule, fallback node) bool {
	if !reflect.DeepEqual(rule.without(l.matches), fallback.without(l.matches)) {
		return false
	}
	broad := fallback.children(l.matches)
	if len(broad) == 0 {
		return true
	}
	narrow := rule.children(l.matches)
	return len(narrow) > 0 && !slices.ContainsFunc(narrow, func(match node) bool {
		return !slices.ContainsFunc(broad, func(other node) bool {
			return reflect.DeepEqual(match.without(l.narrowing...), other.without(l.narrowing...))
		})
	})
}
