package preview

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/nextapply"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/internal/routing"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// foreseeAfterwards notes what is left in place once the steps have ended, and what the next apply would do to it.
func (r *rehearsal) foreseeAfterwards(ctx context.Context, receipt *v1alpha1.Receipt, request policy.Request) (err error) {
	var left []client.Object
	// A kept Canary's receipt may be from a version that listed nothing.
	if receipt == nil || len(receipt.Routing) == 0 {
		left = routing.Staying(r.after)
	} else if left, err = r.routingOf(ctx, r.box, r.Namespace, receipt); err != nil {
		return err
	}
	r.Manifests = manifestsOf(left)
	for _, manifest := range r.Manifests {
		if manifest.New {
			r.ForGit = append(r.ForGit, kube.Describe(manifest.Unstructured))
		}
	}
	if receipt == nil || receipt.Outcome != v1alpha1.OutcomeHandedBack {
		return nil
	}

	app := nextapply.App{Routing: left, PrimaryPods: r.before.Pods().Primary}
	if r.after.Target != nil {
		app.Target = r.after.Target.Object()
	}
	if !request.KeepCanary {
		app.Canary = r.before.Canary
	}
	// Traces are a guess, and so leave the verdict alone.
	if r.ToApply == nil {
		r.NextApply = nextapply.LikelyEffects(app, nextapply.Traces(r.before))
		return nil
	}
	r.NextApply = nextapply.Effects(app, r.ToApply)
	if len(r.NextApply) > 0 {
		r.find(Warn, ReasonNextApply, "the next apply needs a look")
	}
	return nil
}
