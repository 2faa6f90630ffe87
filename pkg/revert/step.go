package revert

import (
	"context"
	"time"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// The built-in steps, in their order.
const (
	StepFence       = "fence"
	StepTerminating = "terminating"
	StepShield      = "shield"
	StepScaler      = "scaler"
	StepWorkload    = "workload"
	StepReady       = "ready"
	StepService     = "service"
	StepMesh        = "mesh"
	StepDrain       = "drain"
	StepRelease     = "release"
)

// Step is one stage of a hand-back. Every pass starts from the first step, so Run must be
// idempotent, and it must not sleep: it answers Waiting and is called again.
type Step struct {
	Name string
	Run  func(ctx context.Context, pass *Pass) (Result, error)
}

// Result is a step's answer. The zero value is Done.
type Result struct {
	state   state
	reason  v1alpha1.Reason
	message string
	// recheck is the latest moment for the next pass. Zero leaves that to the backoff.
	recheck time.Time
}

type state string

const (
	done    state = ""
	skipped state = "skipped"
	pausing state = "pausing"
	waiting state = "waiting"
	blocked state = "blocked"
)

// Done means that the step's work is in place.
func Done() Result { return Result{} }

// Skipped means that the step has nothing to do for this application.
func Skipped(why string) Result { return Result{state: skipped, message: why} }

// Waiting means that something else must happen first. It counts as blocked once it outlasts the timeout.
// A message that stays the same between passes spares the API server a write.
func Waiting(reason v1alpha1.Reason, message string) Result {
	return Result{state: waiting, reason: reason, message: message}
}

// Blocked means that someone must act. The message should say how.
func Blocked(reason v1alpha1.Reason, message string) Result {
	return Result{state: blocked, reason: reason, message: message}
}

// Pausing is a wait that is sure to end by itself, and so never times out. The step runs again by recheck.
func Pausing(reason v1alpha1.Reason, message string, recheck time.Time) Result {
	return Result{state: pausing, reason: reason, message: message, recheck: recheck}
}

func (r Result) finished() bool { return r.state == done || r.state == skipped }
