package decide

import (
	"maps"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/canary-revert/revert/internal/kube"
)

// volatile matches the keys of labels that may change with the next revision, whose pods a Service must still select.
var volatile = regexp.MustCompile(`(?i)version|revision|release|chart|hash|checksum|commit|sha|build|tag|date|time`)

// Narrow adds to a selector those of the target's labels that it takes to leave out strangers: other pods that it matches.
// It also returns a stranger that no label can tell apart, or nil.
func Narrow(selector, target map[string]string, strangers []corev1.Pod) (narrowed map[string]string, left *corev1.Pod) {
	narrowed = maps.Clone(selector)
	for i := range strangers {
		stranger := &strangers[i]
		for _, key := range slices.Sorted(maps.Keys(target)) {
			if kube.Selects(narrowed, stranger.Labels) && !volatile.MatchString(key) && stranger.Labels[key] != target[key] {
				narrowed[key] = target[key]
			}
		}
		if left == nil && kube.Selects(narrowed, stranger.Labels) {
			left = stranger
		}
	}
	return narrowed, left
}
