package revert

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/workload"
)

// maxUndone is how often another writer may replace the restored template before restoring it counts as futile.
const maxUndone = 2

// gitOpsManagers are the field managers of Flux and Argo CD, which put back what Git says.
var gitOpsManagers = []string{"kustomize-controller", "helm-controller", "argocd-controller", "argocd-application-controller"}

// wouldUndo returns the field manager that would undo a change to these fields of the target's spec, or "".
func (p *Pass) wouldUndo(ctx context.Context, timesUndone int32, fields ...string) (string, error) {
	// Caches drop managed fields, which are half of a Deployment's size.
	target := p.app.TargetObject()
	live, err := kube.Find(ctx, p.app.Live, target.GetNamespace(), target.GetName(), kube.Metadata(kube.KindOf(target)))
	if live == nil {
		return "", cmp.Or(err, kube.ErrStale)
	}

	var latest metav1.ManagedFieldsEntry
	for _, entry := range live.ManagedFields {
		switch {
		case entry.Manager == v1alpha1.FieldManager || !manages(entry, fields):
		case slices.Contains(gitOpsManagers, entry.Manager):
			return entry.Manager, nil
		case latest.Time == nil || latest.Time.Before(entry.Time):
			latest = entry
		}
	}
	if timesUndone >= maxUndone {
		return cmp.Or(latest.Manager, "unknown"), nil
	}
	return "", nil
}

func (p *Pass) managedBy(manager string, setAside []string) Result {
	return Blocked(v1alpha1.ReasonRevisionManaged, fmt.Sprintf(
		"%s has changes that were never promoted (%s), and field manager %q would bring them back. Put the promoted revision in its source, or set %s to latest or promoted",
		p.app.TargetRef(), strings.Join(setAside, ", "), manager, v1alpha1.RevisionAnnotation))
}

// timesUndone counts the times that the restored template was replaced, the present one included.
func (p *Pass) timesUndone() int32 {
	restoration, target := p.Plan.Status.Restoration, p.app.Target
	if restoration == nil {
		return 0
	}
	// Two generations: ours and theirs. With fewer, ours was recorded but never written.
	if target.Object().GetGeneration() >= restoration.Generation+2 && workload.Fingerprint(target.Template()) != restoration.Restored {
		return restoration.Undone + 1
	}
	return restoration.Undone
}

func manages(entry metav1.ManagedFieldsEntry, fields []string) bool {
	var managed struct {
		Spec map[string]json.RawMessage `json:"f:spec"`
	}
	return entry.FieldsV1 != nil && json.Unmarshal(entry.FieldsV1.GetRawBytes(), &managed) == nil &&
		slices.ContainsFunc(fields, func(field string) bool { return managed.Spec["f:"+field] != nil })
}
