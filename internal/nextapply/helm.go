package nextapply

import (
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/decide"
	"github.com/canary-revert/revert/internal/flagger"
	"github.com/canary-revert/revert/internal/gitops"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/routing"
	"github.com/canary-revert/revert/internal/snapshot"
)

// HelmFlags names the flags of an upgrade that switches the Canary off, if it needs any. Manifests is nil if they are not known.
//
// Helm's marks cannot be put on Flagger's Service or route beforehand, since each of its runs resets their labels and annotations.
func HelmFlags(app *snapshot.Snapshot, manifests Manifests) []Effect {
	if !app.CanaryLives() || gitops.ToolOf(app.Canary) != gitops.Helm {
		return nil
	}
	var flags, refused []string
	refuse := func(flag string, obj client.Object) {
		if !slices.Contains(flags, flag) {
			flags = append(flags, flag)
		}
		if name := kube.Describe(obj); !slices.Contains(refused, name) {
			refused = append(refused, name)
		}
	}

	generated := app.Owners().Own
	rendered := slices.DeleteFunc(routing.Staying(app), func(obj client.Object) bool {
		if manifests != nil {
			return manifests.of(obj) == nil
		}
		return !generated(obj) && !gitops.SameHelmRelease(obj, app.Canary)
	})
	for _, obj := range rendered {
		if generated(obj) && !gitops.SameHelmRelease(obj, app.Canary) {
			refuse("--take-ownership", obj)
		}
	}
	// A Helm release goes on being applied as it was installed.
	if slices.ContainsFunc(app.Canary.ManagedFields, gitops.HelmOnServer) {
		for _, obj := range rendered {
			if flagger.Wrote(obj, "spec") {
				refuse("--force-conflicts", obj)
			}
		}
		if target := app.TargetObject(); target != nil && flagger.Wrote(target, "replicas") &&
			(replicasOf(manifests.of(target)) != nil || manifests == nil && decide.StatedReplicas(app) != nil) {
			refuse("--force-conflicts", target)
		}
	}
	if flags == nil {
		return nil
	}
	return []Effect{{ReasonHelmRefuses, fmt.Sprintf(
		"Helm refuses an upgrade that renders %s over Flagger's. To switch the Canary off in one, give it %s, which is safe while the controller's webhook runs. Or first run revert run --keep-canary",
		strings.Join(refused, ", "), strings.Join(flags, " "))}}
}

// compareHelmsReplicas foresees a client-side upgrade, which removes a field that has left the chart. The default then takes its place.
func (f *forecast) compareHelmsReplicas() {
	manifest, live := f.manifests.of(f.Target), replicasOf(f.Target)
	if manifest == nil || replicasOf(manifest) != nil || live == nil || *live <= 1 || !slices.ContainsFunc(f.Target.GetManagedFields(), gitops.HelmOnClient) {
		return
	}
	const effect = "a client-side Helm upgrade after the hand-back would cut %s from %d pods to 1. Drop it before the hand-back, or in the upgrade that removes the Canary"
	if f.Stated != nil {
		f.note(ReasonFewerReplicas, "spec.replicas has left the chart, so "+effect, kube.Describe(f.Target), *live)
	} else {
		f.note(ReasonMayScaleDown, "if helm get manifest shows spec.replicas, "+effect, kube.Describe(f.Target), *live)
	}
}
