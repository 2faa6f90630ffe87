package mesh

import (
	"reflect"
	"slices"
)

// ruleList describes an ordered list of rules, to which Flagger adds for A/B tests and session affinity.
type ruleList struct {
	split
	// rules is the field of the spec that holds them, and matches the field of a rule that holds its conditions.
	rules, matches string
	// narrowing are the fields of a condition in which Flagger's extra rules differ from its default one.
	narrowing []string
	// unstick removes session affinity's cookies from a rule. It is nil where Flagger has no affinity.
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
			if l.unstick != nil {
				l.unstick(rule)
			}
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

// widen adds to the user's rules each live one that matches requests which none of them does.
func (l ruleList) widen(original, live node) {
	for _, rule := range live.children(l.rules) {
		matches := rule.children(l.matches)
		if len(matches) == 0 {
			matches = []node{{}}
		}
		if slices.ContainsFunc(matches, func(match node) bool { return !l.routes(original, match) }) {
			rules, _ := original[l.rules].([]any)
			original.set(l.rules, append(rules, map[string]any(rule)))
		}
	}
}

// routes reports whether one of a spec's rules takes all requests of a match.
func (l ruleList) routes(spec, match node) bool {
	return slices.ContainsFunc(spec.children(l.rules), func(rule node) bool {
		own := rule.children(l.matches)
		return len(own) == 0 || slices.ContainsFunc(own, func(own node) bool {
			return covers(map[string]any(own), map[string]any(match)) || slices.ContainsFunc(everyPath, func(all node) bool { return reflect.DeepEqual(own, all) })
		})
	})
}

// everyPath is how the Gateway API, Istio and Contour write a match of all requests.
var everyPath = []node{{"path": map[string]any{"type": "PathPrefix", "value": "/"}}, {"uri": map[string]any{"prefix": "/"}}, {"prefix": "/"}}
