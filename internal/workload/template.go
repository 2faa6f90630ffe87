package workload

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/canary-revert/revert/internal/flagger"
)

// Invert undoes what Flagger did to the labels, annotations and pod selectors of a template when it
// made the primary's. What cannot be told from the primary alone is taken from target. Label is the
// key that tells the two apart; selectorLabels is Flagger's flag. RenameConfigs does the rest.
func Invert(primary *corev1.PodTemplateSpec, target Workload, label string, selectorLabels []string) *corev1.PodTemplateSpec {
	inverted, current := primary.DeepCopy(), target.Template()

	inverted.Labels = withUnpromotedKeys(inverted.Labels, current.Labels)
	inverted.Annotations = withUnpromotedKeys(inverted.Annotations, current.Annotations)
	invertRestarts(inverted, current)
	if value, found := inverted.Labels[label]; found {
		inverted.Labels[label] = strings.TrimSuffix(value, flagger.PrimarySuffix)
	}

	if _, flaggerRenames := target.(deployment); flaggerRenames {
		invertPodSelectors(inverted, current, target.Object().GetName(), selectorLabels)
	}
	return inverted
}

// kubectl and Reloader restart a workload by these annotations, or by variables with this prefix. A restart is no revision.
// https://docs.stakater.com/reloader/1.4/reference/annotations.html
var restartAnnotations = []string{"kubectl.kubernetes.io/restartedAt", "reloader.stakater.com/last-reloaded-from"}

const restartVariable = "STAKATER_"

// invertRestarts gives each container the target's restart variables, where the target has them, in place of the primary's.
func invertRestarts(inverted, current *corev1.PodTemplateSpec) {
	restarts := func(variable corev1.EnvVar) bool { return strings.HasPrefix(variable.Name, restartVariable) }
	for i := range inverted.Spec.Containers {
		container := &inverted.Spec.Containers[i]
		container.Env = slices.DeleteFunc(container.Env, restarts)
		for _, own := range current.Spec.Containers {
			for position, variable := range own.Env {
				if own.Name == container.Name && restarts(variable) {
					container.Env = slices.Insert(container.Env, min(position, len(container.Env)), variable)
				}
			}
		}
	}
}

// withUnpromotedKeys returns promoted, but with the target's entries for keys that are no part of a revision.
func withUnpromotedKeys(promoted, target map[string]string) map[string]string {
	unpromoted := func(key string) bool {
		return key == flagger.PromotionID || slices.Contains(restartAnnotations, key) || flagger.DropsKey(key)
	}
	merged := map[string]string{}
	for key, value := range promoted {
		if !unpromoted(key) {
			merged[key] = value
		}
	}
	for key, value := range target {
		if unpromoted(key) {
			merged[key] = value
		}
	}
	// The API server returns none for an empty map, and identical templates are much quicker to compare.
	if len(merged) == 0 {
		return nil
	}
	return merged
}

// invertPodSelectors turns name-primary back into name. The user may have written name-primary
// too, so a selector of the target's that Flagger would have turned into this one is preferred.
func invertPodSelectors(inverted, current *corev1.PodTemplateSpec, name string, keys []string) {
	candidates := podSelectors(current)
	for _, selector := range podSelectors(inverted) {
		source := slices.IndexFunc(candidates, func(candidate *metav1.LabelSelector) bool {
			return equality.Semantic.DeepEqual(replaceValue(candidate, keys, name, name+flagger.PrimarySuffix), selector)
		})
		if source < 0 {
			*selector = *replaceValue(selector, keys, name+flagger.PrimarySuffix, name)
			continue
		}
		*selector = *candidates[source]
		candidates = slices.Delete(candidates, source, source+1)
	}
}

func podSelectors(template *corev1.PodTemplateSpec) []*metav1.LabelSelector {
	var selectors []*metav1.LabelSelector
	for _, constraint := range template.Spec.TopologySpreadConstraints {
		selectors = append(selectors, constraint.LabelSelector)
	}
	if affinity := template.Spec.Affinity; affinity != nil {
		for _, term := range flagger.AffinityTerms((*corev1.PodAffinity)(affinity.PodAntiAffinity)) {
			selectors = append(selectors, term.LabelSelector)
		}
	}
	return slices.DeleteFunc(selectors, func(selector *metav1.LabelSelector) bool { return selector == nil })
}

// replaceValue returns a copy of selector with the first from of each listed key replaced.
func replaceValue(selector *metav1.LabelSelector, keys []string, from, to string) *metav1.LabelSelector {
	selector = selector.DeepCopy()
	for _, key := range keys {
		if selector.MatchLabels[key] == from {
			selector.MatchLabels[key] = to
		}
	}
	for _, expression := range selector.MatchExpressions {
		if i := slices.Index(expression.Values, from); i >= 0 && slices.Contains(keys, expression.Key) {
			expression.Values[i] = to
		}
	}
	return selector
}

// Fingerprint identifies a template without revealing it.
func Fingerprint(template *corev1.PodTemplateSpec) string {
	encoded, _ := json.Marshal(template) // API types always encode.
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:8])
}

// Differences names what unpromoted has that promoted does not. Of values it gives only images,
// since others may be confidential.
func Differences(unpromoted, promoted *corev1.PodTemplateSpec) []string {
	if reflect.DeepEqual(unpromoted, promoted) {
		return nil
	}
	var found []string
	if !maps.Equal(unpromoted.Labels, promoted.Labels) {
		found = append(found, "pod labels")
	}
	if !maps.Equal(unpromoted.Annotations, promoted.Annotations) {
		found = append(found, "pod annotations")
	}

	promotedContainers := slices.Concat(promoted.Spec.InitContainers, promoted.Spec.Containers)
	containers := slices.Concat(unpromoted.Spec.InitContainers, unpromoted.Spec.Containers)
	for _, container := range containers {
		i := slices.IndexFunc(promotedContainers, func(c corev1.Container) bool { return c.Name == container.Name })
		if i < 0 {
			found = append(found, "container "+container.Name)
			continue
		}
		for _, field := range changedFields(container, promotedContainers[i]) {
			if field == "image" {
				found = append(found, "image "+container.Image)
			} else {
				found = append(found, fmt.Sprintf("%s of container %s", field, container.Name))
			}
		}
	}

	for _, field := range changedFields(unpromoted.Spec, promoted.Spec) {
		explained := len(found) > 0 && len(containers) >= len(promotedContainers) && (field == "containers" || field == "initContainers")
		if !explained {
			found = append(found, field)
		}
	}
	return found
}

func changedFields[T any](a, b T) []string {
	fieldsOf := func(value T) (fields map[string]json.RawMessage) {
		encoded, _ := json.Marshal(value) // API types always encode, and decode again.
		_ = json.Unmarshal(encoded, &fields)
		return fields
	}
	before, after := fieldsOf(a), fieldsOf(b)
	all := maps.Clone(before)
	maps.Copy(all, after)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(field string) bool {
		return slices.Equal(before[field], after[field])
	})
}
