package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/nextapply"
	"github.com/canary-revert/revert/internal/repair"
	"github.com/canary-revert/revert/internal/snapshot"
)

// This file selects the workloads that need a repair.

// examineWorkloads returns a case for each selected workload, whether or not it has traces.
func (s *Session) examineWorkloads(ctx context.Context, selection Selection, manifests canaryManifests) (cases []*repair.Case, err error) {
	inventories, err := s.engine.Reader().Inventories(ctx, string(s.scope(selection)))
	selector, _ := labels.Parse(selection.Selector) // Validate has checked it.
	for _, inventory := range inventories {
		for _, target := range inventory.Workloads {
			if selector.Matches(labels.Set(target.GetLabels())) && (len(selection.Names) == 0 || slices.Contains(selection.Names, target.GetName())) {
				cases = append(cases, repair.Examine(inventory, target, manifests.of(target), s.Lifecycle.Providers))
			}
		}
	}
	return cases, err
}

// prescribe returns the treatments of the workloads that need one. It says why a named workload does not.
func (s *Session) prescribe(ctx context.Context, options RepairOptions) ([]*repair.Treatment, error) {
	manifests, err := readCanaries(options.Filenames)
	if err != nil {
		return nil, err
	}
	cases, err := s.examineWorkloads(ctx, options.Selection, manifests)
	if err != nil {
		return nil, err
	}
	for _, name := range options.Names {
		i := slices.IndexFunc(cases, func(c *repair.Case) bool { return c.Target.GetName() == name })
		switch {
		case i < 0:
			return nil, fmt.Errorf("there is no Deployment or DaemonSet %q in namespace %q", name, s.namespace)
		case len(options.Names) == 1 && manifests != nil && manifests.of(cases[i].Target) == nil:
			return nil, fmt.Errorf("no Canary in %q has %s of namespace %q as its targetRef", options.Filenames, kube.Describe(cases[i].Target), s.namespace)
		}
	}

	treatments, err := inParallel(ctx, parallelReads, cases, func(ctx context.Context, c *repair.Case) (*repair.Treatment, error) {
		t, err := repair.Prescribe(ctx, s.engine.Reader(), c, manifests.of(c.Target), options.Replicas)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", client.ObjectKeyFromObject(c.Target), err)
		}
		return t, nil
	})
	if err != nil {
		return nil, err
	}
	treatments = slices.DeleteFunc(treatments, func(t *repair.Treatment) bool {
		if t.Condition == "" && len(options.Names) > 0 {
			s.note("%s is left as it is: %s.", kube.Describe(t.Target), whySpared(t.Case))
		}
		return t.Condition == ""
	})
	if len(treatments) == 0 {
		s.note("Nothing to repair.")
	}
	return treatments, nil
}

func whySpared(c *repair.Case) string {
	switch {
	case c.Spared != "":
		return c.Spared
	case repair.Stopped(c.Target):
		return "it has no pods, but nothing shows that Flagger stopped it"
	case !slices.ContainsFunc(c.Inventory.Services, func(service *corev1.Service) bool {
		return kube.Selects(service.Spec.Selector, kube.PodTemplate(c.Target).Labels)
	}):
		return "it has no trace of Flagger, but no Service selects it. One that Flagger made is gone with the Canary. " + repair.GiveManifest
	default:
		return "it has no trace of Flagger"
	}
}

// pointToRepair tells of the applications that a deleted Canary has left behind. A failure to look is no failure of the command.
func (s *Session) pointToRepair(ctx context.Context, selection Selection) {
	const mostNamed = 5
	cases, _ := s.examineWorkloads(ctx, Selection{AllNamespaces: selection.AllNamespaces}, nil)
	var names []string
	for _, c := range cases {
		// A hand-back that has begun shows as such.
		if c.Condition != "" && c.Plan.Status.Fence == nil {
			names = append(names, client.ObjectKeyFromObject(c.Target).String())
		}
	}
	if len(names) == 0 {
		return
	}
	if len(names) > mostNamed {
		names = append(names[:mostNamed], fmt.Sprintf("and %d more", len(names)-mostNamed))
	}
	s.note("A deleted Canary has left an application down, or on a primary without an owner: %s. This shows what can be done, and asks:", strings.Join(names, ", "))
	words, namespace := append(strings.Fields(s.Program), "repair", "--all"), s.namespace
	if selection.AllNamespaces {
		words, namespace = append(words, "-A"), ""
	}
	newTerminal(s.ErrOut).command((&advice{Session: s}).spell(namespace, words))
}

// Repairable returns the workloads in the namespace that have traces, for shell completion.
func (s *Session) Repairable(ctx context.Context) (names []string, err error) {
	cases, err := s.examineWorkloads(ctx, Selection{}, nil)
	for _, c := range cases {
		if c.Condition != "" {
			names = append(names, c.Target.GetName())
		}
	}
	return names, err
}

type canaryManifests []*flaggerv1.Canary

func readCanaries(filenames []string) (canaries canaryManifests, err error) {
	if len(filenames) == 0 {
		return nil, nil
	}
	manifests, err := nextapply.Read(filenames)
	if err != nil {
		return nil, err
	}
	for _, manifest := range manifests {
		canary := &flaggerv1.Canary{}
		if kube.KindOf(manifest).GroupKind() != kube.KindOf(canary).GroupKind() {
			continue
		}
		encoded, _ := json.Marshal(manifest) // It has just been decoded.
		if err := json.Unmarshal(encoded, canary); err != nil {
			return nil, fmt.Errorf("read the manifest of %s: %w", kube.Describe(manifest), err)
		}
		canaries = append(canaries, canary)
	}
	if len(canaries) == 0 {
		return nil, fmt.Errorf("there is no Canary in %q", filenames)
	}
	return canaries, nil
}

// of returns the last Canary of a target, or nil. One without a namespace counts for any.
func (all canaryManifests) of(target client.Object) *flaggerv1.Canary {
	for _, canary := range slices.Backward(all) {
		if snapshot.TargetOf(canary) == kube.Describe(target) && (canary.Namespace == "" || canary.Namespace == target.GetNamespace()) {
			return canary
		}
	}
	return nil
}
