package snapshot

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/canary-revert/revert/internal/flagger"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/router"
	"github.com/canary-revert/revert/internal/workload"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// Pods describes the labels of the two copies' pods. It is zero when neither copy is left.
func (s *Snapshot) Pods() router.Pods {
	var pods router.Pods
	if pods.Label, pods.Value = s.selectorLabel(); pods.Label == "" {
		return pods
	}
	pods.TargetSelector = map[string]string{pods.Label: pods.Value}
	pods.Target = maps.Clone(pods.TargetSelector)
	if s.Primary != nil {
		pods.Primary = ownLabels(s.Primary)
		// With the target gone, its pods would have looked like the primary's.
		maps.Copy(pods.Target, pods.Primary)
		pods.Target[pods.Label] = pods.Value
	}
	if s.Target != nil {
		maps.Copy(pods.TargetSelector, s.Target.Selector().MatchLabels)
		pods.Target = ownLabels(s.Target)
	}
	return pods
}

// ownLabels returns those of a copy's pods, less the one that a roll gives to both.
func ownLabels(w workload.Workload) map[string]string {
	labels := maps.Clone(kube.PodTemplate(w.Object()).Labels)
	delete(labels, v1alpha1.ServingLabel)
	return labels
}

// ApexOnPrimary reports whether the apex selects the primary's pods by Flagger's label.
func (s *Snapshot) ApexOnPrimary() bool {
	// A pass asks this dozens of times, and it needs none of the labels that Pods copies.
	label, value := s.selectorLabel()
	return s.Apex != nil && router.Pods{Label: label, Value: value}.NamesPrimary(s.Apex.Spec.Selector)
}

// ApexOnTarget reports whether the apex selects the target's pods. One that the user has pointed elsewhere is on neither side.
func (s *Snapshot) ApexOnTarget() bool {
	pods := s.Pods()
	return s.Apex != nil && pods.Label != "" && !pods.NamesPrimary(s.Apex.Spec.Selector) && !pods.Foreign(s.Apex.Spec.Selector) && !s.ApexOnBoth()
}

// ApexTooBroad reports whether the apex selects the target's pods by labels that the primary's have too.
func (s *Snapshot) ApexTooBroad() bool {
	pods := s.Pods()
	return s.Apex != nil && pods.SelectsTarget(s.Apex.Spec.Selector) && kube.Selects(s.Apex.Spec.Selector, pods.Primary)
}

// ApexOnBoth reports whether the apex asks for the label that a rolling hand-back gives to pods of both copies.
func (s *Snapshot) ApexOnBoth() bool {
	return s.Apex != nil && s.Apex.Spec.Selector[v1alpha1.ServingLabel] != ""
}

// ApexBorrowed reports whether the apex has a selector of Flagger's or of revert's, in place of the user's.
func (s *Snapshot) ApexBorrowed() bool { return s.ApexOnPrimary() || s.ApexOnBoth() }

// AnyApexOnBoth is ApexOnBoth for any entrance.
func (s *Snapshot) AnyApexOnBoth() bool {
	return slices.ContainsFunc(s.Entrances(), (*Snapshot).ApexOnBoth)
}

// SelectorOfBoth selects that label alone.
func (s *Snapshot) SelectorOfBoth() map[string]string {
	value := s.Spec.Target.Name
	// A name may be longer than a label's value.
	if len(value) > validation.LabelValueMaxLength {
		value = fmt.Sprintf("%.20x", sha256.Sum256([]byte(value)))
	}
	return map[string]string{v1alpha1.ServingLabel: value}
}

// RollHasBegun reports whether the pods of the two copies stand in for each other, so that neither's size shows the load.
func (s *Snapshot) RollHasBegun() bool {
	return s.Plan.Status.Rolling != nil && s.Plan.Status.Rolling.Begun
}

// selectorLabel finds the label by which Flagger tells the copies apart. What Flagger made shows it for
// certain; --selector-labels, which may not match Flagger's, decides only when nothing is left of that.
func (s *Snapshot) selectorLabel() (key, value string) {
	var made []map[string]string
	if s.Primary != nil {
		made = append(made, s.Primary.Selector().MatchLabels)
	}
	// The primary of a Service target is a clone, with the user's own selector.
	if s.PrimaryService != nil && s.Spec.Target.Kind != serviceKind {
		made = append(made, s.PrimaryService.Spec.Selector)
	}
	for _, selector := range made {
		for key, value := range selector {
			if value, renamed := strings.CutSuffix(value, flagger.PrimarySuffix); renamed && len(selector) == 1 {
				return key, value
			}
		}
	}
	if s.Target != nil {
		for _, key := range s.Settings.SelectorLabels {
			if value, found := s.Target.Selector().MatchLabels[key]; found {
				return key, value
			}
		}
	}
	return "", ""
}
