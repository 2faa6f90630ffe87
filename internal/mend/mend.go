// Package mend puts right a Service or a route that is written back to a primary which a hand-back has removed.
// A sync that began before the move does that. All that mending needs is in the target's receipt, so it outlasts the plan and a restart.
package mend

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/canary-revert/revert/internal/decide"
	"github.com/canary-revert/revert/internal/flagger"
	"github.com/canary-revert/revert/internal/gitops"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/printable"
	"github.com/canary-revert/revert/internal/snapshot"
	"github.com/canary-revert/revert/internal/workload"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/mesh"
)

// Mender reads from a cache, and makes no request while all is well.
type Mender struct {
	Client client.Client
	Reader snapshot.Reader
	Clock  clock.PassiveClock
	// Events may be nil.
	Events record.EventRecorder
	// Mine tells this controller's applications by a receipt's GuardedBy.
	Mine func(guardedBy string) bool
}

// Due returns the targets that a change to an object may concern, and whose time has not run out. They must not be edited.
func (m Mender) Due(ctx context.Context, changed client.ObjectKey) ([]client.Object, error) {
	targets, err := Find(ctx, m.Client, changed.Namespace, changed.Name)
	return slices.DeleteFunc(targets, func(target client.Object) bool {
		receipt := ReceiptOn(target)
		return !m.Mine(receipt.GuardedBy) || m.Clock.Since(receipt.At.Time) > Period
	}), err
}

// Mend looks after the targets of a name.
func (m Mender) Mend(ctx context.Context, key client.ObjectKey) error {
	targets, err := m.Due(ctx, key)
	for _, target := range targets {
		if target.GetName() != key.Name || kube.Deleting(target) {
			continue
		}
		j := &job{Mender: m, target: target, confirm: sync.OnceValues(func() (bool, error) { return m.primaryIsGone(ctx, target) })}
		for _, entrance := range ReceiptOn(target).Entrances {
			err = errors.Join(err, j.mendEntrance(ctx, entrance))
		}
		// The user's next server-side apply would conflict with the claims that the writes have made. The traffic comes first.
		for _, obj := range j.written {
			_, unclaimed := kube.Patch(ctx, m.Client, obj, func() { gitops.DropOurClaims(obj) })
			err = errors.Join(err, kube.IgnoreAbsent(unclaimed))
		}
	}
	return err
}

// job is the mending of one target.
type job struct {
	Mender
	target client.Object
	// confirm reports whether the primary is gone for certain.
	confirm func() (bool, error)
	written []client.Object
}

func (j *job) mendEntrance(ctx context.Context, entrance Entrance) error {
	apex, err := kube.Find(ctx, j.Client, j.target.GetNamespace(), entrance.Service, &corev1.Service{})
	if apex == nil {
		return err
	}
	// A receipt vouches only for a Service that leads to its target, or did so to the primary.
	switch pods := workload.Wrap(j.target); {
	case pods == nil && apex.UID != j.target.GetUID():
		return nil
	case pods == nil:
	case WrittenBack(apex.Spec.Selector, pods):
		err = j.putRight(ctx, apex, []string{"selector"}, func() error {
			_, err := kube.Patch(ctx, j.Client, apex, func() { apex.Spec.Selector = selectorFor(entrance, pods) })
			return err
		})
	case !kube.Selects(apex.Spec.Selector, pods.Template().Labels):
		return nil
	}
	return errors.Join(err, j.mendRoutes(ctx, entrance, apex))
}

func (j *job) mendRoutes(ctx context.Context, entrance Entrance, apex *corev1.Service) error {
	provider, app := j.Reader.Providers[entrance.Provider], entrance.app(apex.Namespace)
	if app.ApexPorts = len(apex.Spec.Ports); provider == nil {
		return nil
	}
	var routes []mesh.Route
	found := map[mesh.Ref]*unstructured.Unstructured{}
	stale := false
	for _, ref := range provider.Objects(app) {
		route, err := kube.Find(ctx, j.Client, app.Namespace, ref.Name, kube.Unstructured(ref.Kind))
		if err != nil {
			return err
		}
		if claimer, ambiguous := provider.(mesh.Claimer); route != nil && !kube.Deleting(route) && (!ambiguous || claimer.Claims(app, route)) {
			routes, found[mesh.Ref{Kind: ref.Kind, Name: ref.Name}] = append(routes, mesh.Route{Object: route.DeepCopy()}), route
			stale = stale || slices.Contains(provider.Backends(app, route), app.Primary)
		}
	}
	if !stale {
		return nil
	}
	// The user may have made a Service of that name since. Flagger's own is about to go.
	if service, err := kube.Find(ctx, j.Client, app.Namespace, app.Primary, &corev1.Service{}); err != nil || service != nil && !snapshot.OwnedByACanary(service) {
		return err
	}

	for _, change := range provider.Revert(app, routes) {
		route := found[mesh.Ref{Kind: change.Object.GroupVersionKind(), Name: change.Object.GetName()}]
		if route == nil || change.Action == mesh.Keep && kube.Same(route, change.Object) {
			continue
		}
		if err := j.putRight(ctx, route, nil, func() error {
			if change.Action == mesh.Delete {
				return kube.Delete(ctx, j.Client, route)
			}
			_, err := kube.Patch(ctx, j.Client, route, func() { change.Object.DeepCopyInto(route) })
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// putRight makes a write if the primary is gone for certain, and tells who has made that necessary. Fields are those of the spec that were written back.
func (j *job) putRight(ctx context.Context, obj client.Object, fields []string, write func() error) error {
	if gone, err := j.confirm(); !gone {
		return err
	}
	// Our write takes the fields over, so the writer's name must be read before it. That is no reason to fail.
	managers, _ := j.Reader.Managers(ctx, obj)
	if err := write(); err != nil {
		return err
	}
	j.tell(ctx, j.target, obj, decide.LastWriter(managers, fields...))
	j.written = append(j.written, obj)
	return nil
}

// primaryIsGone asks the API server last: a cache may not show a new Canary's primary yet.
func (m Mender) primaryIsGone(ctx context.Context, target client.Object) (bool, error) {
	kind, namespace := kube.KindOf(target), target.GetNamespace()
	for _, reader := range []client.Reader{m.Client, m.Reader.Live} {
		primary, err := kube.Find(ctx, reader, namespace, target.GetName()+flagger.PrimarySuffix, kube.NewObject(kind))
		if err != nil || primary != nil && !kube.Deleting(primary) {
			return false, err
		}
	}
	// The receipt took Flagger off the target's managers. If it is back, another Canary has had the target since, and may have left any revision in it.
	managers, err := m.Reader.Managers(ctx, target)
	return err == nil && !slices.ContainsFunc(managers, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == flagger.Name }), err
}

func (m Mender) tell(ctx context.Context, target, obj client.Object, writer string) {
	message := printable.Message(fmt.Sprintf("Field manager %q pointed %s back at the primary, which is gone. It leads to %s again",
		writer, kube.Describe(obj), kube.Describe(target)))
	log.FromContext(ctx).Info(message, "reason", v1alpha1.ReasonMended, "type", corev1.EventTypeWarning)
	if m.Events == nil {
		return
	}
	for _, about := range []client.Object{target, obj} {
		if about.GetNamespace() != "" {
			m.Events.Event(about, corev1.EventTypeWarning, string(v1alpha1.ReasonMended), message)
		}
	}
}
