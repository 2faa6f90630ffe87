package controller

import (
	"context"
	"time"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/footprint"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/revert"
)

// byHand is the guardedBy of a plan that a command made. Controllers that do not select its Canary leave it alone.
const byHand = "(command line)"

// Local is the controller without its caches and watches, for commands that look after the Canaries they are given.
type Local struct{ reconciler *reconciler }

// NewLocal takes a client that has no cache.
func NewLocal(c client.Client, pipeline revert.Options) Local {
	r := &reconciler{options: Options{Pipeline: pipeline, Selector: labels.Everything()}, local: true, queue: newQueue(0)}
	r.connect(c)
	return Local{r}
}

// Pass does what the controller would do next for the Canary and the plan of a name, and says when to call again at the latest.
func (l Local) Pass(ctx context.Context, key client.ObjectKey) (retryAfter time.Duration, err error) {
	return l.reconciler.reconcile(ctx, key)
}

// Unguard removes the anchors, the finalizer and the plan of a live Canary. Plan may be nil.
func (l Local) Unguard(ctx context.Context, canary *flaggerv1.Canary, plan *v1alpha1.RevertPlan) error {
	return l.reconciler.unguard(ctx, canary, plan)
}

// Look reads an application. Canary is nil if it has vanished.
func (l Local) Look(ctx context.Context, canary *flaggerv1.Canary, plan *v1alpha1.RevertPlan) (*footprint.Footprint, error) {
	return l.reconciler.loader.Load(ctx, canary, plan.DeepCopy())
}

// Find reads the Canary and the plan of a name. Either may be nil.
func Find(ctx context.Context, reader client.Reader, key client.ObjectKey) (*flaggerv1.Canary, *v1alpha1.RevertPlan, error) {
	canary, err := kube.Find(ctx, reader, key.Namespace, key.Name, &flaggerv1.Canary{})
	if err != nil {
		return nil, nil, err
	}
	plan, err := kube.Find(ctx, reader, key.Namespace, key.Name, &v1alpha1.RevertPlan{})
	return canary, plan, err
}
