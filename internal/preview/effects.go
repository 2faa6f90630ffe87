package preview

import (
	"cmp"
	"maps"
	"slices"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// This file tells what has become of the objects in a sandbox.

// goes reports whether the object is deleted in the end. A Canary may have been on its way out already.
func (e *entry) goes() bool {
	_, isCanary := e.current.(*flaggerv1.Canary)
	return e.gone || kube.Deleting(e.current) && (e.original == nil || !kube.Deleting(e.original) || isCanary)
}

// deleted names the objects that exist today, and go.
func (s *sandbox) deleted() (names []string) {
	for _, known := range s.sorted() {
		if known.original != nil && known.goes() {
			names = append(names, kube.Describe(known.original))
		}
	}
	return names
}

// changes lists the net effect of all writes, but for those to revert's own plan.
func (s *sandbox) changes() ([]Change, error) {
	var changes []Change
	for _, known := range s.sorted() {
		var before, after *unstructured.Unstructured
		if known.current == known.original {
			continue
		}
		if known.original != nil {
			before = generic(known.original)
		}
		if !known.goes() {
			after = generic(known.current)
		}
		change, err := Compare(before, after)
		if err != nil {
			return nil, err
		}
		if change != nil {
			changes = append(changes, *change)
		}
	}
	return changes, nil
}

// sorted returns the objects that ever existed, except the plan.
func (s *sandbox) sorted() []*entry {
	entries := slices.DeleteFunc(slices.Collect(maps.Values(s.objects)), func(known *entry) bool {
		return known.current == nil || kube.KindOf(known.current).Kind == v1alpha1.Kind
	})
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Compare(kube.Describe(a.current), kube.Describe(b.current)) })
	return entries
}
