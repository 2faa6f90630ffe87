package controller

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/canary-revert/revert/internal/lifecycle"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

const (
	stepQueue = "queue"
	// queueRecheck is a safety net: a freed place wakes the next in line.
	queueRecheck = 30 * time.Second
)

// queue enforces --max-concurrent, first come, first served.
type queue struct {
	places int

	mu      sync.Mutex
	running sets.Set[client.ObjectKey]
	line    []client.ObjectKey
	wake    func(reconcile.Request)
}

func newQueue(places int) *queue {
	return &queue{places: places, running: sets.New[client.ObjectKey](), wake: func(reconcile.Request) {}}
}

// start connects the queue to the controller's.
func (q *queue) start(_ context.Context, work workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.wake = work.Add
	return nil
}

// notice counts a hand-back that was admitted before a restart, or has come unblocked.
// The watch reports every plan before the first pass runs.
func (q *queue) notice(plan *v1alpha1.RevertPlan) {
	if plan.Status.Admitted && plan.Status.Phase == v1alpha1.PhaseReverting {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.running.Insert(client.ObjectKeyFromObject(plan))
	}
}

// admit is the step that waits for a place.
func (q *queue) admit(_ context.Context, pass *lifecycle.Pass) (lifecycle.Result, error) {
	if pass.App.Plan.Status.Admitted || q.enter(client.ObjectKeyFromObject(pass.App.Plan)) {
		pass.App.Plan.Status.Admitted = true
		return lifecycle.Done(), nil
	}
	message := fmt.Sprintf("other hand-backs have all %d places of --max-concurrent", q.places)
	return lifecycle.Pausing(v1alpha1.ReasonQueued, message, time.Now().Add(queueRecheck)), nil
}

func (q *queue) enter(key client.ObjectKey) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.running.Has(key) {
		return true
	}
	if !slices.Contains(q.line, key) {
		q.line = append(q.line, key)
	}
	position := slices.Index(q.line, key)
	if position >= q.places-q.running.Len() {
		return false
	}
	q.line = slices.Delete(q.line, position, position+1)
	q.running.Insert(key)
	return true
}

// leave frees a place, or a spot in the line, and wakes whoever can use it.
func (q *queue) leave(key client.ObjectKey) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.running.Has(key) && !slices.Contains(q.line, key) {
		return
	}
	q.running.Delete(key)
	q.line = slices.DeleteFunc(q.line, func(waiting client.ObjectKey) bool { return waiting == key })
	for _, next := range q.line[:min(len(q.line), max(q.places-q.running.Len(), 0))] {
		q.wake(reconcile.Request{NamespacedName: next})
	}
}
