package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"gomodules.xyz/jsonpatch/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/canary-revert/revert/internal/flagger"
	"github.com/canary-revert/revert/internal/workload"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// A run of Flagger's that began before the fence writes a Knative Service's traffic itself, so the shield has no Service to divert.
// https://github.com/fluxcd/flagger/blob/v1.44.0/pkg/router/knative.go

type knativeService struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		// Each destination stays as it came, so that it can be written back whole.
		Traffic []json.RawMessage `json:"traffic"`
	} `json:"spec"`
}

// percentOfLatest is the traffic that goes to no named revision, and so to the one under analysis.
func (s *knativeService) percentOfLatest() (percent int) {
	for _, raw := range s.Spec.Traffic {
		var destination struct {
			RevisionName string `json:"revisionName"`
			Percent      int    `json:"percent"`
		}
		if json.Unmarshal(raw, &destination) == nil && destination.RevisionName == "" {
			percent += destination.Percent
		}
	}
	return percent
}

// keepTraffic returns an answer that keeps Flagger from raising the latest revision's share once a hand-back has begun.
func (r Reviewer) keepTraffic(ctx context.Context, request admission.Request) (admission.Response, error) {
	var before, after knativeService
	err := errors.Join(json.Unmarshal(request.OldObject.Raw, &before), json.Unmarshal(request.Object.Raw, &after))
	if err != nil || !flagger.Wrote(&after, "traffic") || after.percentOfLatest() <= before.percentOfLatest() {
		return admission.Allowed(""), err
	}
	var plans v1alpha1.RevertPlanList
	err = r.Reader.Cached.List(ctx, &plans, client.InNamespace(before.Namespace), client.UnsafeDisableDeepCopy)
	if !slices.ContainsFunc(plans.Items, func(plan v1alpha1.RevertPlan) bool {
		target := plan.Spec.Target
		return target.APIVersion == workload.KnativeService.GroupVersion().String() && target.Name == before.Name && plan.Status.Fence != nil && r.Mine(plan.Spec.GuardedBy)
	}) {
		return admission.Allowed(""), err
	}
	return admission.Patched("", jsonpatch.NewOperation("add", "/spec/traffic", before.Spec.Traffic)).
		WithWarnings(fmt.Sprintf("revert kept the traffic of the Knative Service %s, which is being handed back", before.Name)), nil
}
