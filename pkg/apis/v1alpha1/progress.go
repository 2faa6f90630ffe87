package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Progress is the state from which a hand-back goes on. It is revert's own, and may gain fields in any version.
// A field that is set before a write shows only that the write was intended: the cluster shows whether it was made.
type Progress struct {
	Timers `json:",inline"`

	// Blocked is set while the hand-back needs help.
	Blocked bool `json:"blocked,omitempty"`
	// TimedOut is set once a step has outlasted the timeout, and the on-timeout annotation has taken over.
	TimedOut bool `json:"timedOut,omitempty"`
	// Orphaned is set if the Canary was deleted with --cascade=orphan, which means preserve.
	Orphaned bool `json:"orphaned,omitempty"`
	// Admitted is set once the hand-back has a place under --max-concurrent.
	Admitted bool `json:"admitted,omitempty"`
	// DrainAgain is set once a check has blocked the removal after the drain. The user's fix moves traffic too.
	DrainAgain bool `json:"drainAgain,omitempty"`
	// TargetIsUsers is set once the target's template is its user's again: after a kept hand-back is done, or a roll has left the primary without pods.
	TargetIsUsers bool `json:"released,omitempty"`
	// Fence is set once Flagger is being stopped.
	Fence *Fence `json:"fence,omitempty"`
	// PrimaryPeak is how many pods the primary asks for while it has the traffic. Once it has lost that, the number only rises.
	PrimaryPeak int32 `json:"primaryPeak,omitempty"`
	// FewestEndpoints is the fewest ready endpoints that any pass has seen behind the apex.
	FewestEndpoints *int32 `json:"fewestEndpoints,omitempty"`
	// Hold is set before the target's autoscaler is changed.
	Hold *Hold `json:"hold,omitempty"`
	// PrimaryHold is set before the primary's autoscaler is changed, so that the primary can take the traffic back.
	PrimaryHold *Hold `json:"primaryHold,omitempty"`
	// Restoration is set before the target's template is changed.
	Restoration *Restoration `json:"restoration,omitempty"`
	// Admission is set if the API server stored another template than the one that was written to the target.
	Admission *Admission `json:"admission,omitempty"`
	// Writes are the changes that must stay in place until the end.
	Writes []Write `json:"writes,omitempty"`
	// Setbacks is set once the target has lost pods while it had the traffic.
	Setbacks *Setbacks `json:"setbacks,omitempty"`
	// Rolling is set while the hand-back replaces pods a few at a time, and stays for a Canary that is kept.
	Rolling *Rolling `json:"rolling,omitempty"`
	// ExtraLabel is set if the user's selector matches the primary's pods too, so that the apex
	// carries one more label until they are gone.
	ExtraLabel bool `json:"pinned,omitempty"`
	// OtherExtraLabels names the Services besides the apex of which the same is true.
	OtherExtraLabels []string `json:"otherPinned,omitempty"`
}

// Timers has one start time for each wait. A timer that is not set has not begun to run.
type Timers struct {
	// Waits holds since when each unfinished step has been waiting, and Failures since when it has been meeting errors.
	Waits    map[string]metav1.Time `json:"waits,omitempty"`
	Failures map[string]metav1.Time `json:"failures,omitempty"`
	// TargetGoneAt starts the time that a deleted target has to come back.
	TargetGoneAt *metav1.MicroTime `json:"targetGoneAt,omitempty"`
	// ShieldedAt is when traffic was last taken from the target's pods. They are not replaced until it has drained.
	ShieldedAt *metav1.MicroTime `json:"shieldedAt,omitempty"`
	// WarmedAt is since when the routes of a cloud's Gateway have named the apex, at weight 0.
	WarmedAt *metav1.MicroTime `json:"warmedAt,omitempty"`

	Drains `json:",inline"`
}

// Drains are the timers that count from a move of the traffic. All are cleared before it is moved again.
type Drains struct {
	// TrafficMovedAt starts the primary's drain.
	TrafficMovedAt *metav1.MicroTime `json:"trafficMovedAt,omitempty"`
	// TrafficReturnedAt starts the target's, on the way back.
	TrafficReturnedAt *metav1.MicroTime `json:"trafficReturnedAt,omitempty"`
	// FixedAt starts the one that DrainAgain asks for.
	FixedAt *metav1.MicroTime `json:"fixedAt,omitempty"`
	// BatchLeftAt starts that of the pods which a rolling hand-back stops next.
	BatchLeftAt *metav1.MicroTime `json:"batchLeftAt,omitempty"`
	// LabelUnusedAt is since when no apex has selected the label of a rolling hand-back. The pods lose it a little later.
	LabelUnusedAt *metav1.MicroTime `json:"labelUnusedAt,omitempty"`
}

// Fence records until when Flagger may still write, although the Canary is suspended.
type Fence struct {
	// At is when the Canary was last suspended.
	At metav1.Time `json:"at"`
	// RunEndsBy is set while a run of Flagger's may be going on.
	RunEndsBy *metav1.Time `json:"runEndsBy,omitempty"`
	// LastTransition is Flagger's lastTransitionTime at the suspension. A run that changes it has ended.
	LastTransition *metav1.Time `json:"lastTransition,omitempty"`
	// FinalizationEndsBy is set while Flagger's own finalizer may be at work.
	FinalizationEndsBy *metav1.Time `json:"finalizationEndsBy,omitempty"`
	// Resume is set if revert suspended a live Canary, and so must resume it when the hand-back is called off.
	Resume bool `json:"resume,omitempty"`
}

// Hold records how an autoscaler is stopped from shrinking its workload.
type Hold struct {
	Autoscaler Reference `json:"autoscaler"`
	// Original is the user's count, if there was one: an HPA's minReplicas, or a ScaledObject's paused-replicas.
	Original *int32 `json:"original,omitempty"`
	// Written lists the counts that the hold has used. Any other value in that field is the user's.
	Written []int32 `json:"written,omitempty"`
	// ScaleDown is set while scaling down is disabled. It is the user's behavior.scaleDown.selectPolicy or paused-scale-in, or "" if there was none.
	ScaleDown *string `json:"scaleDown,omitempty"`
	// ScaleUp is set while an HPA is kept from growing too. It is the user's behavior.scaleUp.selectPolicy, or "" if there was no behavior.
	ScaleUp *string `json:"scaleUp,omitempty"`
	// Contested is set once another writer has changed the minimum of an HPA that was pinned. That is then left alone.
	Contested bool `json:"contested,omitempty"`
}

// Rolling is the progress of a hand-back that replaces the primary's pods by the target's a few at a time.
type Rolling struct {
	Direction Direction `json:"direction"`
	// Why is the reason for which it rolls.
	Why string `json:"why,omitempty"`
	// Balancer is set if a load balancer registers the apex's pods, and needs time to admit a new one.
	Balancer bool `json:"balancer,omitempty"`
	// AdmissionSeconds is how long that takes, unless a pod has all of Gates as its readiness gates.
	AdmissionSeconds int32    `json:"admissionSeconds,omitempty"`
	Gates            []string `json:"gates,omitempty"`
	// Begun is set before the apex first selects the label that both copies share.
	Begun bool `json:"begun,omitempty"`
	// Stalled is no longer used.
	Stalled bool `json:"stalled,omitempty"`
	// LabelledAt is since when the pods have had that label, and JoinedAt since when the apex has selected all of them by it.
	LabelledAt *metav1.MicroTime `json:"labelledAt,omitempty"`
	JoinedAt   *metav1.MicroTime `json:"joinedAt,omitempty"`
	// Ready is how many of the target's pods were last seen ready.
	Ready int32 `json:"ready,omitempty"`
	// Suspended names the new Canaries that are suspended until the primary is whole, with spaces between them.
	Suspended string `json:"suspended,omitempty"`
	// Size is how many pods the primary must get back.
	Size int32 `json:"size,omitempty"`
}

// Direction is where a rolling hand-back takes the traffic.
//
// +kubebuilder:validation:Enum=ToTarget;OnTarget;ToPrimary;Ending
type Direction string

// The directions of a rolling hand-back.
const (
	// DirectionToTarget means that the target's pods replace the primary's.
	DirectionToTarget Direction = "ToTarget"
	// DirectionOnTarget means that they have, and that the primary has no pods.
	DirectionOnTarget Direction = "OnTarget"
	// DirectionToPrimary means that the primary's pods replace the target's again.
	DirectionToPrimary Direction = "ToPrimary"
	// DirectionEnding is no longer stored, and is read as ToPrimary.
	DirectionEnding Direction = "Ending"
)

// Restoration records the replacement of the target's template by the promoted one.
type Restoration struct {
	// Found and Restored identify the template that was first set aside, and the one last written.
	Found    string `json:"found,omitempty"`
	Restored string `json:"restored,omitempty"`
	// Generation is the target's generation before that write.
	Generation int64 `json:"generation,omitempty"`
	// Undone counts how often another writer has replaced the restored template.
	Undone int32 `json:"undone,omitempty"`
	// SetAside and Cloned go into the receipt.
	SetAside []string `json:"setAside,omitempty"`
	Cloned   []string `json:"cloned,omitempty"`
}

// Admission records an edit that an admission webhook or policy made to the target's template.
type Admission struct {
	// Sent and Stored identify the template as it was written, and as the API server answered.
	Sent   string `json:"sent"`
	Stored string `json:"stored"`
}

// Write is a change that another writer may undo.
type Write struct {
	// Object has the form Kind/name. Aim says what the change makes it do, and Step is the step that makes it.
	Object string `json:"object"`
	Aim    string `json:"aim"`
	Step   string `json:"step,omitempty"`
	// Undone counts how often the change had to be made again, and RedoneAt is when it last was.
	Undone   int32        `json:"undone,omitempty"`
	RedoneAt *metav1.Time `json:"redoneAt,omitempty"`
	// By is the field manager that undid it last.
	By string `json:"by,omitempty"`
}

// Setbacks counts how often the target has lost pods while it had the traffic.
type Setbacks struct {
	// Returns counts the times that the traffic went back to the primary.
	Returns int32 `json:"returns,omitempty"`
	// BrokenDrains counts the times that the traffic stayed, but the drain had to start again.
	BrokenDrains int32 `json:"brokenDrains,omitempty"`
	// Cause describes the last of these.
	Cause string `json:"cause,omitempty"`
	// SteadySince is since when the target has been at full size again.
	SteadySince *metav1.Time `json:"steadySince,omitempty"`
}
