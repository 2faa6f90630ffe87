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

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/revert"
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
	holders sets.Set[client.ObjectKey]
	line    []client.ObjectKey
	wake    func(reconcile.Request)
}

func newQueue(places int) *queue {
	return &queue{places: places, holders: sets.New[client.ObjectKey](), wake: func(reconcile.Request) {}}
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
		q.holders.Insert(client.ObjectKeyFromObject(plan))
	}
}

// admit is the step that waits for a place.
func (q *queue) admit(_ context.Context, pass *revert.Pass) (revert.Result, error) {
	if pass.Plan.Status.Admitted || q.enter(client.ObjectKeyFromObject(pass.Plan)) {
		pass.Plan.Status.Admitted = true
		return revert.Done(), nil
	}
	message := fmt.Sprintf("other hand-backs hold all %d places of --max-concurrent", q.places)
	return revert.Pausing(v1alpha1.ReasonQueued, message, time.Now().Add(queueRecheck)), nil
}

func (q *queue) enter(key client.ObjectKey) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.holders.Has(key) {
		return true
	}
	if !slices.Contains(q.line, key) {
		q.line = append(q.line, key)
	}
	position := slices.Index(q.line, key)
	if position >= q.places-q.holders.Len() {
		return false
	}
	q.line = slices.Delete(q.line, position, position+1)
	q.holders.Insert(key)
	return true
}

// leave frees a place, or a spot in the line, and wakes whoever can use it.
func (q *queue) leave(key client.ObjectKey) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.holders.Has(key) && !slices.Contains(q.line, key) {
		return
	}
	q.holders.Delete(key)
	q.line = slices.DeleteFunc(q.line, func(waiting client.ObjectKey) bool { return waiting == key })
	for _, next := range q.line[:min(len(q.line), max(q.places-q.holders.Len(), 0))] {
		q.wake(reconcile.Request{NamespacedName: next})
	}
}
