package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/internal/snapshot"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// Selection says which Canaries a command is about. With neither names nor a selector, it is all in the namespace.
type Selection struct {
	Names              []string
	Selector           string
	All, AllNamespaces bool
	// OfWorkloads is set for a command that is about workloads instead.
	OfWorkloads bool
}

// mayHideTraces reports whether a deleted Canary could be among what the user has asked about, given what was found.
func (s *Selection) mayHideTraces(found []subject, err error) bool {
	return errors.As(err, &noCanaryError{}) || err == nil && len(s.Names) == 0 && (s.Selector == "" || len(found) == 0)
}

type noCanaryError struct{ key client.ObjectKey }

func (e noCanaryError) Error() string {
	return fmt.Sprintf("there is no Canary %q in namespace %q", e.key.Name, e.key.Namespace)
}

// The kinds that may stand before a name.
var (
	workloadKinds = []string{"deployment", "deployments", "deploy", "deployment.apps", "daemonset", "daemonsets", "ds", "daemonset.apps"}
	canaryKinds   = []string{"canary", "canaries", "canary.flagger.app", "canaries.flagger.app", "revertplan", "revertplans", "revertplan.canary-revert.io"}
)

// Validate checks the selection, and strips the kind from each name. Explicit is for commands that must never default to all.
func (s *Selection) Validate(explicit bool) error {
	one, many, kinds := "Canary", "Canaries", canaryKinds
	if s.OfWorkloads {
		one, many, kinds = "workload", "workloads", workloadKinds
	}
	named, selected := len(s.Names) > 0, s.Selector != ""
	switch _, err := labels.Parse(s.Selector); {
	case err != nil:
		return usage("--selector: %w", err)
	case named && (selected || s.All || s.AllNamespaces):
		return usage("names cannot be combined with --selector, --all or --all-namespaces")
	case selected && s.All:
		return usage("--selector cannot be combined with --all")
	case explicit && !named && !selected && !s.All:
		return usage("name the %s, or give --selector or --all", many)
	}

	var names []string
	for _, argument := range s.Names {
		name := argument
		if kind, rest, qualified := strings.Cut(argument, "/"); qualified && slices.Contains(kinds, strings.ToLower(kind)) {
			name = rest
		}
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return usage("%q is not a %s's name: write web or %s/web, and give the namespace with -n", argument, one, kinds[0])
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	s.Names = names
	return nil
}

// subject is a name, with the Canary and the plan that have it. Where it has neither, receipt tells of its hand-back.
type subject struct {
	key     client.ObjectKey
	canary  *flaggerv1.Canary
	plan    *v1alpha1.RevertPlan
	receipt *v1alpha1.Receipt
	// deleted is set for a Canary that was seen to go without a hand-back.
	deleted bool
}

// active reports whether a hand-back is under way, or is waiting for someone to begin it.
func (s subject) active() bool {
	switch {
	case s.canary == nil || s.plan != nil && s.plan.Spec.CanaryUID != s.canary.UID:
		return s.plan != nil && s.plan.Status.Reason != v1alpha1.ReasonCanaryMissing
	case kube.Deleting(s.canary):
		return s.guarded()
	default:
		return s.plan != nil && policy.Of(s.canary).HandsBackAlive(s.plan) && s.plan.Status.Phase != v1alpha1.PhaseDone
	}
}

// guarded reports whether there is any trace of revert.
func (s subject) guarded() bool {
	return s.plan != nil || s.canary != nil && slices.Contains(s.canary.Finalizers, v1alpha1.Finalizer)
}

func (s *Session) read(ctx context.Context, key client.ObjectKey) (subject, error) {
	canary, plan, err := snapshot.Find(ctx, s.client, key)
	return subject{key: key, canary: canary, plan: plan}, err
}

// selectSubjects returns named subjects in the order given, and others sorted. Without withPlans it reads only Canaries.
func (s *Session) selectSubjects(ctx context.Context, selection Selection, withPlans bool) ([]subject, error) {
	if len(selection.Names) > 0 {
		return inParallel(ctx, parallelReads, selection.Names, func(ctx context.Context, name string) (subject, error) {
			return s.named(ctx, client.ObjectKey{Namespace: s.namespace, Name: name}, withPlans)
		})
	}

	scope := s.scope(selection)
	var canaries flaggerv1.CanaryList
	if err := s.client.List(ctx, &canaries, scope); err != nil {
		return nil, fmt.Errorf("list Canaries: %w", err)
	}
	var plans v1alpha1.RevertPlanList
	if withPlans {
		if err := s.client.List(ctx, &plans, scope); err != nil && !kube.Absent(err) {
			return nil, fmt.Errorf("list RevertPlans: %w", err)
		}
	}

	byKey := map[client.ObjectKey]subject{}
	for i := range canaries.Items {
		key := client.ObjectKeyFromObject(&canaries.Items[i])
		byKey[key] = subject{key: key, canary: &canaries.Items[i]}
	}
	for i := range plans.Items {
		key := client.ObjectKeyFromObject(&plans.Items[i])
		byKey[key] = subject{key: key, canary: byKey[key].canary, plan: &plans.Items[i]}
	}
	selector, _ := labels.Parse(selection.Selector) // Validate has checked it.
	subjects := slices.DeleteFunc(slices.Collect(maps.Values(byKey)), func(found subject) bool {
		// A vanished Canary has no labels, but its plan knows which selector guarded it.
		if found.canary == nil {
			return !selector.Empty() && found.plan.Spec.GuardedBy != selector.String()
		}
		return !selector.Matches(labels.Set(found.canary.Labels))
	})
	slices.SortFunc(subjects, func(a, b subject) int {
		return cmp.Or(cmp.Compare(a.key.Namespace, b.key.Namespace), cmp.Compare(a.key.Name, b.key.Name))
	})
	return subjects, nil
}

func (s *Session) scope(selection Selection) client.InNamespace {
	if selection.AllNamespaces {
		return ""
	}
	return client.InNamespace(s.namespace)
}

func (s *Session) named(ctx context.Context, key client.ObjectKey, withPlans bool) (found subject, err error) {
	if withPlans {
		found, err = s.read(ctx, key)
	} else {
		found.key = key
		found.canary, err = kube.Find(ctx, s.client, key.Namespace, key.Name, &flaggerv1.Canary{})
	}
	if err != nil || found.canary != nil || found.plan != nil {
		return found, err
	}
	if withPlans {
		if found.receipt, err = s.findReceipt(ctx, key); err != nil || found.receipt != nil {
			return found, err
		}
	}
	return found, noCanaryError{key}
}

// findReceipt tells a Canary that was handed back, as before an interruption, from a misspelt name.
func (s *Session) findReceipt(ctx context.Context, key client.ObjectKey) (*v1alpha1.Receipt, error) {
	gone, err := s.receipts(ctx, client.InNamespace(key.Namespace))
	if i := slices.IndexFunc(gone, func(found subject) bool { return found.key == key }); i >= 0 {
		return gone[i].receipt, nil
	}
	return nil, err
}

// receipts returns a subject for each receipt on a target.
func (s *Session) receipts(ctx context.Context, scope client.InNamespace) (subjects []subject, err error) {
	for _, target := range []client.Object{&appsv1.Deployment{}, &appsv1.DaemonSet{}, &corev1.Service{}} {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(kube.KindOf(target))
		if err := s.client.List(ctx, list, scope); err != nil && !apierrors.IsForbidden(err) {
			return nil, fmt.Errorf("look for a receipt: %w", err)
		}
		for i := range list.Items {
			if receipt := snapshot.ReceiptOn(&list.Items[i]); receipt != nil {
				subjects = append(subjects, subject{key: client.ObjectKey{Namespace: list.Items[i].Namespace, Name: receipt.Canary}, receipt: receipt})
			}
		}
	}
	return subjects, nil
}

// Names returns the Canaries in the namespace, for shell completion.
func (s *Session) Names(ctx context.Context) ([]string, error) {
	subjects, err := s.selectSubjects(ctx, Selection{}, false)
	var names []string
	for _, found := range subjects {
		names = append(names, found.key.Name)
	}
	return names, err
}

// Namespaces returns those that have a Canary, for shell completion.
func (s *Session) Namespaces(ctx context.Context) ([]string, error) {
	subjects, err := s.selectSubjects(ctx, Selection{AllNamespaces: true}, false)
	var namespaces []string
	for _, found := range subjects {
		namespaces = append(namespaces, found.key.Namespace)
	}
	return slices.Compact(namespaces), err
}

func (s *Session) noteNothingFound(selection Selection) {
	if selection.AllNamespaces {
		s.note("No Canaries found.")
	} else {
		s.note("No Canaries found in namespace %s.", s.namespace)
	}
}
