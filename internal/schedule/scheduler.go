// Package schedule decides whether and when a Canary gets a pass of the engine. The controller, the commands
// and the simulator share it. It starts no goroutine and never sleeps: it says when to call again.
package schedule

import (
	"cmp"
	"context"
	"sync"
	"time"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/lifecycle/engine"
	"github.com/canary-revert/revert/internal/lifecycle/pass"
	"github.com/canary-revert/revert/internal/mend"
	"github.com/canary-revert/revert/internal/snapshot"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// leavingGrace is how long a Canary that has left the selector stays guarded,
// so that the controller whose selector it has entered can take the plan over whole.
const leavingGrace = 10 * time.Second

// Scheduler is safe for concurrent use on different Canaries. All that it remembers may be lost.
type Scheduler struct {
	// Queue holds the places of --max-concurrent.
	Queue *Queue

	scope  Scope
	engine *engine.Engine
	clock  clock.PassiveClock
	pacer  pacer
	// mender is nil for a command, which has no cache.
	mender *mend.Mender
	// stale spaces out the passes that follow a stale read, and failing those that follow an error.
	stale, failing workqueue.TypedRateLimiter[client.ObjectKey]
	// orphaned holds, by key, the UID of a Canary that was seen with the orphan finalizer. No pass is sure to store that, so it stays until the end.
	orphaned sync.Map
	// leaving holds, by key, when a Canary was first seen outside the selector.
	leaving sync.Map
}

// New returns a scheduler that reads through the engine's client, and tells the time by its clock.
// MaxConcurrent caps the hand-backs that run two copies at once, by a step that it adds to the engine. Zero is no cap.
func New(e *engine.Engine, scope Scope, maxConcurrent int) (*Scheduler, error) {
	s := &Scheduler{
		Queue: NewQueue(maxConcurrent), scope: scope, engine: e, clock: e.Clock(),
		stale:   workqueue.NewTypedItemExponentialFailureRateLimiter[client.ObjectKey](100*time.Millisecond, 10*time.Second),
		failing: workqueue.NewTypedItemExponentialFailureRateLimiter[client.ObjectKey](200*time.Millisecond, 30*time.Second),
	}
	if !scope.ByHand {
		s.mender = &mend.Mender{Client: e.Client(), Reader: e.Reader(), Clock: e.Clock(), Events: e.Events(), Mine: scope.Covers}
	}
	if maxConcurrent == 0 {
		return s, nil
	}
	// After the shield: a queued Canary is already safe from Flagger, and costs no extra pods.
	return s, e.InsertBefore(pass.Scaler, stepQueue, s.Queue.admit)
}

// Reconcile mends the target of a name, and makes a pass for the Canary and the plan of that name, if one is due.
// Even beside an error, the progress says when to call again at the latest. Call sooner when Notice names the key. A stale read is no error.
func (s *Scheduler) Reconcile(ctx context.Context, key client.ObjectKey) (engine.Progress, error) {
	var unmended error
	if s.mender != nil {
		unmended = s.mender.Mend(ctx, key)
	}
	progress, err := s.reconcile(ctx, key)
	err = cmp.Or(err, unmended)
	if kube.Stale(err) {
		log.FromContext(ctx).V(1).Info("Looking again", "why", err.Error())
		return engine.Progress{RetryAfter: s.stale.When(key)}, nil
	}
	s.stale.Forget(key)
	if err == nil {
		s.failing.Forget(key)
		return progress, nil
	}
	if seconds, told := apierrors.SuggestsClientDelay(err); told && seconds > 0 {
		return engine.Progress{RetryAfter: time.Duration(seconds) * time.Second}, err
	}
	return engine.Progress{RetryAfter: s.failing.When(key)}, err
}

func (s *Scheduler) reconcile(ctx context.Context, key client.ObjectKey) (engine.Progress, error) {
	cached := s.engine.Client()
	canary, plan, err := snapshot.Find(ctx, cached, key)
	if err != nil {
		return engine.Progress{}, err
	}
	if !s.scope.Includes(canary, plan) {
		s.Queue.Leave(key)
		s.leaving.Delete(key)
		s.orphaned.Delete(key)
		s.pacer.forget(key)
		return engine.Progress{Finished: true}, nil
	}
	if plan != nil && !s.scope.ByHand {
		if _, err := kube.Patch(ctx, cached, plan, func() { kube.Unannotate(plan, v1alpha1.PingAnnotation) }); err != nil {
			return engine.Progress{}, err
		}
	}
	situation := situationOf(ctx, cached, canary, plan)
	if left := max(s.leavingFor(key, canary), s.pacer.restFor(key, situation, s.clock.Now())); left > 0 {
		return engine.Progress{RetryAfter: left, Plan: plan}, nil
	}

	ctx, spent := countCalls(ctx)
	driver := s.scope.driver(plan)
	driver.SawOrphaning = s.sawOrphaning(key, canary, plan)
	progress, err := s.engine.Pass(ctx, driver, canary, plan)
	if err != nil {
		return engine.Progress{}, err
	}
	// A blocked hand-back gives up its place, so that it delays no other.
	if progress.Finished || progress.Plan == nil || progress.Block != nil {
		s.Queue.Leave(key)
	}
	if progress.Block != nil {
		s.pacer.noteBlocked(key, situation, spent, s.clock.Now())
	} else {
		s.pacer.forget(key)
	}
	return progress, nil
}

func (s *Scheduler) sawOrphaning(key client.ObjectKey, canary *flaggerv1.Canary, plan *v1alpha1.RevertPlan) bool {
	uid, seen := s.orphaned.Load(key)
	return seen && (plan != nil && plan.Spec.CanaryUID == uid || plan == nil && canary.UID == uid)
}

// leavingFor returns how much longer a live Canary outside the selector is left as it is.
func (s *Scheduler) leavingFor(key client.ObjectKey, canary *flaggerv1.Canary) time.Duration {
	if canary == nil || kube.Deleting(canary) || s.scope.selects(canary) {
		s.leaving.Delete(key)
		return 0
	}
	since, _ := s.leaving.LoadOrStore(key, s.clock.Now())
	return leavingGrace - s.clock.Since(since.(time.Time))
}
