package revert

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/workload"
)

// clonedFrom names, on a clone, the user's object that it stands in for.
const clonedFrom = v1alpha1.Prefix + "cloned-from"

// invert turns a template of the primary's into one for the target. The primary's configuration copies
// go with it, so the target mounts the user's objects where they are the same, and clones where they are not.
func (p *Pass) invert(ctx context.Context, primary *corev1.PodTemplateSpec) (*choice, error) {
	current := p.app.Target.Template()
	c := &choice{template: workload.Invert(primary, p.app.Target, p.app.Pods.Label, p.options.SelectorLabels)}

	sources, clones := map[v1alpha1.Reference]string{}, map[v1alpha1.Reference]string{}
	var changed []string
	for _, config := range workload.Configs(primary) {
		source, named := workload.SourceOf(config)
		if !named {
			continue
		}
		isCopy, clone, err := p.compare(ctx, config, source, p.cloneName(source, primary), workload.Configs(current))
		if err != nil {
			return nil, err
		}
		if isCopy {
			sources[config] = source.Name
		}
		if clone != nil {
			clones[source] = clone.GetName()
			c.clones, changed = append(c.clones, clone), append(changed, "data of "+source.String())
		}
	}

	workload.RenameConfigs(c.template, sources)
	c.setAside = append(workload.Differences(current, c.template), changed...)
	workload.RenameConfigs(c.template, clones)
	return c, nil
}

// compare reports whether config is Flagger's copy of source, and returns a clone of it if the two differ.
func (p *Pass) compare(ctx context.Context, config, source v1alpha1.Reference, cloneName string, mounted []v1alpha1.Reference) (isCopy bool, clone client.Object, err error) {
	// The user's own object may be called something-primary.
	usersOwn := slices.Contains(mounted, config)
	if usersOwn && !slices.Contains(mounted, source) {
		return false, nil, nil
	}
	// Nothing may be read. If Flagger tracks after all, the target must still not mount a copy that is about to go.
	if !p.options.ConfigTracking {
		return !usersOwn && slices.Contains(mounted, source), nil, nil
	}
	promoted, err := p.readConfig(ctx, config)
	if promoted == nil {
		return !usersOwn, nil, err
	}
	// A backup restores copies without their owners. What the target mounts then shows the renaming.
	cloneRef := source
	cloneRef.Name = cloneName
	if !p.app.Owns(promoted) && (usersOwn || !slices.Contains(mounted, source) && !slices.Contains(mounted, cloneRef)) {
		return false, nil, nil
	}

	latest, err := p.readConfig(ctx, source)
	if err != nil || latest != nil && sameData(latest, promoted) {
		return true, nil, err
	}
	target := p.app.Target.Object()
	owner := kube.ReferenceTo(target)
	return true, withMetadata(promoted, metav1.ObjectMeta{
		Namespace: p.Plan.Namespace, Name: cloneRef.Name, Annotations: map[string]string{clonedFrom: source.Name},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name, UID: target.GetUID()}},
	}), nil
}

// cloneName is the same in every pass and in a preview, differs between promotions, and reveals nothing about the data.
func (p *Pass) cloneName(source v1alpha1.Reference, primary *corev1.PodTemplateSpec) string {
	promotion := sha256.Sum256([]byte(string(p.Plan.Spec.CanaryUID) + primary.Annotations[workload.PromotionID]))
	suffix := fmt.Sprintf("-promoted-%x", promotion[:4])
	return strings.TrimRight(source.Name[:min(len(source.Name), validation.DNS1123SubdomainMaxLength-len(suffix))], ".") + suffix
}

// readConfig returns a ConfigMap or a Secret, or nil. Neither is ever cached.
func (p *Pass) readConfig(ctx context.Context, ref v1alpha1.Reference) (client.Object, error) {
	var obj client.Object = &corev1.ConfigMap{}
	if ref.Kind == workload.Secret {
		obj = &corev1.Secret{}
	}
	return kube.Find(ctx, p.app.Live, p.Plan.Namespace, ref.Name, obj)
}

// sameData compares what Flagger copies, which leaves out a ConfigMap's binaryData.
func sameData(a, b client.Object) bool {
	return equality.Semantic.DeepEqual(withMetadata(a, metav1.ObjectMeta{}), withMetadata(b, metav1.ObjectMeta{}))
}

// withMetadata returns a new object with the data of config.
func withMetadata(config client.Object, metadata metav1.ObjectMeta) client.Object {
	if secret, isSecret := config.(*corev1.Secret); isSecret {
		return &corev1.Secret{ObjectMeta: metadata, Type: secret.Type, Data: secret.Data}
	}
	return &corev1.ConfigMap{ObjectMeta: metadata, Data: config.(*corev1.ConfigMap).Data}
}
