package footprint

import (
	"context"
	"slices"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/workload"
)

// The marks by which Helm knows a release's objects.
const (
	helmRelease   = "meta.helm.sh/release-name"
	helmNamespace = "meta.helm.sh/release-namespace"
	managedBy     = "app.kubernetes.io/managed-by"
)

// Owns reports whether obj belongs to the live Canary or is anchored to the plan.
// The Canary's UID as the plan states it proves nothing: it can be edited.
func (f *Footprint) Owns(obj metav1.Object) bool {
	return hasOwner(obj, f.Plan.UID) || f.Canary != nil && hasOwner(obj, f.Canary.UID) || f.lostItsOwners(obj)
}

// lostItsOwners recognises the primary of a Service target after a promotion. Its name must fit as well as the recorded UID.
func (f *Footprint) lostItsOwners(obj metav1.Object) bool {
	uid := f.Plan.Status.PrimaryServiceUID
	return f.target.Kind == serviceKind && f.PrimaryService != nil && f.PrimaryService.UID == uid && obj.GetUID() == uid
}

// Shared reports whether obj has an owner besides the Canary and the plan.
func (f *Footprint) Shared(obj metav1.Object) bool {
	return slices.ContainsFunc(obj.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return !f.ours(owner) })
}

// Disown edits obj so that it outlives the Canary and the plan.
func (f *Footprint) Disown(obj metav1.Object) {
	if f.Owns(obj) {
		// A vanished Canary's reference goes too: left alone, it would get obj collected.
		removeOwners(obj, f.ours)
	}
}

// Keep is Disown for an object that becomes the user's. It takes the Canary's Helm marks, without which
// Helm refuses to install a chart's own Service or route over it.
func (f *Footprint) Keep(obj metav1.Object) {
	if f.Owns(obj) && f.Canary != nil && f.Canary.Annotations[helmRelease] != "" {
		kube.Annotate(obj, helmRelease, f.Canary.Annotations[helmRelease])
		kube.Annotate(obj, helmNamespace, f.Canary.Annotations[helmNamespace])
		obj.SetLabels(labels.Merge(obj.GetLabels(), labels.Set{managedBy: "Helm"}))
	}
	f.Disown(obj)
}

// PassTo edits obj so that it belongs to heir instead.
func (f *Footprint) PassTo(heir *flaggerv1.Canary, obj metav1.Object) {
	f.Disown(obj)
	if !hasOwner(obj, heir.UID) {
		owner := metav1.NewControllerRef(heir, kube.KindOf(heir))
		owner.Controller = new(metav1.GetControllerOf(obj) == nil)
		obj.SetOwnerReferences(append(obj.GetOwnerReferences(), *owner))
	}
}

// Unanchor edits obj to no longer name the plan as an owner.
func (f *Footprint) Unanchor(obj metav1.Object) {
	removeOwners(obj, func(owner metav1.OwnerReference) bool { return owner.UID == f.Plan.UID })
}

// Anchor makes the plan a second owner of all that the Canary owns, which keeps a foreground deletion from
// collecting it. It notes the configuration copies in the plan's status, and reads them again only after a promotion.
func (f *Footprint) Anchor(ctx context.Context) error {
	objects, status := f.generated(), &f.Plan.Status
	copiesOf := status.CopiesOf
	if f.Primary != nil && f.TrackConfigs {
		copiesOf = workload.Fingerprint(f.Primary.Template())
	}
	var copies []client.Object
	if copiesOf != status.CopiesOf {
		var err error
		if copies, err = f.copies(ctx); err != nil {
			return err
		}
	}

	for _, obj := range slices.Concat(objects, copies) {
		if !hasOwner(obj, f.Canary.UID) || hasOwner(obj, f.Plan.UID) {
			continue
		}
		if _, err := kube.Patch(ctx, f.Client, obj, func() {
			obj.SetOwnerReferences(append(obj.GetOwnerReferences(), metav1.OwnerReference{
				APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.Kind, Name: f.Plan.Name, UID: f.Plan.UID,
			}))
		}); err != nil {
			return err
		}
	}

	if f.Direct != nil && f.PrimaryService != nil && hasOwner(f.PrimaryService, f.Plan.UID) {
		status.PrimaryServiceUID = f.PrimaryService.UID
	}
	if copiesOf != status.CopiesOf {
		status.Copies, status.CopiesOf = nil, copiesOf
		for _, obj := range copies {
			status.Copies = append(status.Copies, kube.ReferenceTo(obj))
		}
		// The newest come first. Older ones stay anchored, and are collected with the plan.
		status.Copies = status.Copies[:min(len(status.Copies), len(workload.Configs(f.Primary.Template()))+formerCopies)]
	}
	return nil
}

// formerCopies is how many copies beyond the primary's current ones a plan remembers. Pods of a stuck rollout may need them.
const formerCopies = 16

// Owned returns all that the Canary or the plan owns. The primary comes first.
func (f *Footprint) Owned(ctx context.Context) ([]client.Object, error) {
	copies, err := f.copies(ctx)
	owned := slices.DeleteFunc(f.generated(), func(obj client.Object) bool { return !f.Owns(obj) })
	return append(owned, copies...), err
}

// EditOwned applies edit to all that Owned returns.
func (f *Footprint) EditOwned(ctx context.Context, edit func(metav1.Object)) error {
	owned, err := f.Owned(ctx)
	if err != nil {
		return err
	}
	// The primary goes last: it is what vouches for the target if this is interrupted.
	for _, obj := range slices.Backward(owned) {
		if _, err := kube.Patch(ctx, f.Client, obj, func() { edit(obj) }); err != nil {
			return err
		}
	}
	return nil
}

// Unowned names Flagger's copies that nothing owns, as after a restore from backup. They are never deleted.
func (f *Footprint) Unowned() []string {
	var names []string
	for _, obj := range f.flaggersOwn() {
		if len(obj.GetOwnerReferences()) == 0 && !f.Owns(obj) {
			names = append(names, kube.Describe(obj))
		}
	}
	return names
}

// flaggersOwn lists the objects that only Flagger makes.
func (f *Footprint) flaggersOwn() []client.Object {
	var objects []client.Object
	if f.Primary != nil {
		objects = append(objects, f.Primary.Object())
	}
	if f.primaryScaler != nil {
		objects = append(objects, f.primaryScaler)
	}
	for _, service := range []*corev1.Service{f.PrimaryService, f.CanaryService} {
		if service != nil {
			objects = append(objects, service)
		}
	}
	return objects
}

// generated adds the objects that Flagger makes unless the user has.
func (f *Footprint) generated() []client.Object {
	objects := f.flaggersOwn()
	if f.Apex != nil {
		objects = append(objects, f.Apex)
	}
	for _, route := range f.Routes {
		objects = append(objects, route)
	}
	return objects
}

// copies reads the metadata of the owned ConfigMaps and Secrets, by name. It never reads their data.
func (f *Footprint) copies(ctx context.Context) ([]client.Object, error) {
	if !f.TrackConfigs {
		return nil, nil
	}
	var names []v1alpha1.Reference
	if f.Primary != nil {
		names = workload.Configs(f.Primary.Template())
	}
	for _, ref := range f.Plan.Status.Copies {
		if !slices.Contains(names, ref) {
			names = append(names, ref)
		}
	}

	var copies []client.Object
	for _, ref := range names {
		if _, isCopy := workload.SourceOf(ref); !isCopy {
			continue
		}
		obj, err := kube.Find(ctx, f.Live, f.Plan.Namespace, ref.Name, kube.Metadata(corev1.SchemeGroupVersion.WithKind(ref.Kind)))
		if err != nil {
			return nil, err
		}
		if obj != nil && f.Owns(obj) {
			copies = append(copies, obj)
		}
	}
	return copies, nil
}

func (f *Footprint) ours(owner metav1.OwnerReference) bool {
	return owner.UID == f.Plan.UID ||
		owner.UID == f.Plan.Spec.CanaryUID && owner.Kind == flaggerv1.CanaryKind && owner.Name == f.Plan.Name
}

func hasOwner(obj metav1.Object, uid types.UID) bool {
	return slices.ContainsFunc(obj.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == uid })
}

func removeOwners(obj metav1.Object, unwanted func(metav1.OwnerReference) bool) {
	owners := slices.DeleteFunc(slices.Clone(obj.GetOwnerReferences()), unwanted)
	if len(owners) == 0 {
		owners = nil
	}
	obj.SetOwnerReferences(owners)
}
