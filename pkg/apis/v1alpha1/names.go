package v1alpha1

const (
	// Prefix starts every annotation and finalizer of revert's.
	Prefix = "canary-revert.io/"
	// Finalizer holds a guarded Canary, and a plan that is reverting.
	Finalizer = Prefix + "finalizer"
	// FieldManager is the name that revert writes under. Flux undoes managers whose name starts
	// with "kubectl", so it does not follow the name of the binary.
	FieldManager = "canary-revert"
)

// Annotations that steer a hand-back. They go on the Canary, or on the plan once the Canary is gone.
const (
	EnabledAnnotation   = Prefix + "enabled"
	RevisionAnnotation  = Prefix + "revision"
	PreserveAnnotation  = Prefix + "preserve"
	HandBackAnnotation  = Prefix + "hand-back"
	TimeoutAnnotation   = Prefix + "timeout"
	OnTimeoutAnnotation = Prefix + "on-timeout"
	DrainAnnotation     = Prefix + "drain"
)

// ReceiptAnnotation is left on the target. Its value is a Receipt, as JSON.
const ReceiptAnnotation = Prefix + "handed-back"

// PingAnnotation asks whether a controller looks after a plan. One that does removes it.
const PingAnnotation = "ping." + Prefix + "sent"

// StepAnnotation names, on an event, the step that sent it.
const StepAnnotation = Prefix + "step"

// Reason is the cause of a wait, a block or an event.
type Reason string

// Reasons for which a step waits. One that outlasts the timeout counts as blocked.
const (
	// ReasonFlaggerRunning means that a run or finalization of Flagger's may not have ended.
	ReasonFlaggerRunning Reason = "FlaggerRunning"
	// ReasonQueued means that other hand-backs hold all places under --max-concurrent.
	ReasonQueued Reason = "Queued"
	// ReasonTargetNotReady means that the target is not yet available at the primary's size.
	ReasonTargetNotReady Reason = "TargetNotReady"
	// ReasonEndpointsNotMoved means that the Service's EndpointSlices do not show the move yet.
	ReasonEndpointsNotMoved Reason = "EndpointsNotMoved"
	// ReasonRouteNotAccepted means that the provider has not accepted a route.
	ReasonRouteNotAccepted Reason = "RouteNotAccepted"
	// ReasonDraining means that traffic has moved, and the primary is finishing its requests.
	ReasonDraining Reason = "Draining"
	// ReasonPrimaryStopping means that the primary is deleted but its pods still run.
	ReasonPrimaryStopping Reason = "PrimaryStopping"
	// ReasonRetrying means that an API request failed in a way that usually passes.
	ReasonRetrying Reason = "Retrying"
)

// Reasons for which a step blocks at once.
const (
	// ReasonUnsupported means that revert cannot hand back the Canary's provider or kind of target.
	ReasonUnsupported Reason = "Unsupported"
	// ReasonAutoscalerTooSmall means that the target's autoscaler allows fewer pods than the primary runs.
	ReasonAutoscalerTooSmall Reason = "AutoscalerTooSmall"
	// ReasonRevisionManaged means that another writer would undo the restored revision.
	ReasonRevisionManaged Reason = "RevisionManaged"
	// ReasonSecretChanged means that a Secret differs from its promoted copy.
	ReasonSecretChanged Reason = "SecretChanged"
	// ReasonNoSafeRevision means that the target was rejected and no primary pod is ready.
	ReasonNoSafeRevision Reason = "NoSafeRevision"
	// ReasonServiceMissing means that routes must move to a Service that does not exist.
	ReasonServiceMissing Reason = "ServiceMissing"
	// ReasonTargetMissing means that a Canary which is to be kept has no target.
	ReasonTargetMissing Reason = "TargetMissing"
	// ReasonTargetClaimed means that a Canary which is to be kept shares its target with another.
	ReasonTargetClaimed Reason = "TargetClaimed"
	// ReasonStepFailed means that a step met an error that is unlikely to pass by itself.
	ReasonStepFailed Reason = "StepFailed"
)

// Reasons of warnings.
const (
	// ReasonInvalidAnnotation names an unknown key or a bad value.
	ReasonInvalidAnnotation Reason = "InvalidAnnotation"
	// ReasonRevertOnDeletion means that Flagger's own finalizer will race the hand-back.
	ReasonRevertOnDeletion Reason = "RevertOnDeletion"
	// ReasonProviderDetected means that the Canary's objects belong to another provider than --mesh-provider.
	ReasonProviderDetected Reason = "ProviderDetected"
	// ReasonUnownedObjects names generated objects that the Canary does not own, as after a restore.
	ReasonUnownedObjects Reason = "UnownedObjects"
	// ReasonOriginalTooLarge means that an original does not fit in the plan.
	ReasonOriginalTooLarge Reason = "OriginalTooLarge"
	// ReasonPlanRefused means that a Canary's plan cannot be created, so that its deletion would wait.
	ReasonPlanRefused Reason = "PlanRefused"
	// ReasonCanaryMissing means that a restored plan has found no Canary yet.
	ReasonCanaryMissing Reason = "CanaryMissing"
)

// Reasons of events that report a change. The last event of a hand-back has its Outcome as the reason.
const (
	ReasonGuarded          Reason = "Guarded"
	ReasonUnguarded        Reason = "Unguarded"
	ReasonPassedOn         Reason = "PassedOn"
	ReasonGivenBack        Reason = "GivenBack"
	ReasonSuspended        Reason = "Suspended"
	ReasonTerminating      Reason = "Terminating"
	ReasonShielded         Reason = "Shielded"
	ReasonAutoscalerHeld   Reason = "AutoscalerHeld"
	ReasonRevisionSetAside Reason = "RevisionSetAside"
	ReasonTargetStarted    Reason = "TargetStarted"
	ReasonServiceRestored  Reason = "ServiceRestored"
	ReasonNodePortLost     Reason = "NodePortLost"
	ReasonRouteRestored    Reason = "RouteRestored"
	ReasonTimedOut         Reason = "TimedOut"
)
