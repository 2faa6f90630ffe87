package mend

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/flagger"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/mesh"
)

const (
	byName = v1alpha1.Prefix + "handed-back"
	// AnyName finds every target that has been handed back.
	AnyName = "*"
)

// AddIndex lets Find look in a cache.
func AddIndex(ctx context.Context, cache client.FieldIndexer, providers mesh.Registry) error {
	for _, kind := range TargetKinds {
		if err := cache.IndexField(ctx, kube.NewObject(kind), byName, func(target client.Object) []string { return namesOf(target, providers) }); err != nil {
			return err
		}
	}
	return nil
}

// namesOf lists the objects whose change may call for mending. A write just before the primary goes is mended when it has gone.
func namesOf(target client.Object, providers mesh.Registry) []string {
	receipt := ReceiptOn(target)
	if receipt == nil {
		return nil
	}
	names := sets.New(AnyName, target.GetName(), target.GetName()+flagger.PrimarySuffix)
	for _, entrance := range receipt.Entrances {
		app := entrance.app(target.GetNamespace())
		names.Insert(app.Apex, app.Primary)
		if provider := providers[entrance.Provider]; provider != nil {
			for _, ref := range provider.Objects(app) {
				names.Insert(ref.Name)
			}
		}
	}
	return sets.List(names)
}

// Find returns the handed-back targets that an object of some name concerns. They are the cache's own, and must not be edited.
func Find(ctx context.Context, cache client.Reader, namespace, name string) (targets []client.Object, err error) {
	for _, kind := range TargetKinds {
		list := kube.NewList(kind)
		if err := cache.List(ctx, list, client.InNamespace(namespace), client.MatchingFields{byName: name}, client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
		if err := meta.EachListItem(list, func(item runtime.Object) error {
			targets = append(targets, item.(client.Object))
			return nil
		}); err != nil {
			return nil, err
		}
	}
	return targets, nil
}
