---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: revertplans.canary-revert.io
spec:
  group: canary-revert.io
  names:
    kind: RevertPlan
    listKind: RevertPlanList
    plural: revertplans
    singular: revertplan
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.step
      name: Step
      type: string
    - jsonPath: .status.message
      name: Cause
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.reason
      name: Reason
      priority: 1
      type: string
    - jsonPath: .spec.target.name
      name: Target
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          RevertPlan holds all that is needed to hand back the application of the Canary with the same name,
          and how far that has come. The controller creates and removes it.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: RevertPlanSpec is what the steps need from the Canary, so
              that they can finish without it.
            properties:
              autoscaler:
                description: Autoscaler is the Canary's autoscalerRef.
                properties:
                  apiVersion:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                required:
                - kind
                - name
                type: object
              canaryUID:
                description: CanaryUID tells the Canary from a later one of the same
                  name.
                type: string
              guardedBy:
                description: GuardedBy is the --watch-label-selector of the controller
                  that looks after this plan.
                type: string
              ingress:
                description: Ingress and Route are the names in the Canary's ingressRef
                  and routeRef.
                type: string
              longestRunSeconds:
                description: LongestRunSeconds bounds one run of Flagger's, given
                  the Canary's webhooks and metrics.
                format: int32
                type: integer
              originals:
                description: Originals are the routing fields of the user's objects
                  from before Flagger overwrote them.
                items:
                  description: Original is what one of the user's objects looked like
                    before Flagger took it over.
                  properties:
                    apiVersion:
                      type: string
                    fluxOptOuts:
                      description: FluxOptOuts are the Flux opt-out annotations that
                        the user had set, and that therefore stay.
                      items:
                        type: string
                      type: array
                    kind:
                      type: string
                    name:
                      type: string
                    spec:
                      description: Spec holds the routing fields of the object's spec.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - kind
                  - name
                  - spec
                  type: object
                type: array
              port:
                description: Port is the Canary's service port.
                format: int32
                type: integer
              progressDeadlineSeconds:
                description: ProgressDeadlineSeconds is the default of the timeout
                  annotation.
                format: int32
                type: integer
              provider:
                description: Provider is the Canary's spec.provider.
                type: string
              route:
                type: string
              service:
                description: Service is the name of the apex Service.
                type: string
              target:
                description: Target is the user's workload.
                properties:
                  apiVersion:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                required:
                - kind
                - name
                type: object
            required:
            - canaryUID
            - service
            - target
            type: object
          status:
            description: |-
              RevertPlanStatus is where a hand-back stands. A controller that restarts needs nothing else.

              The fields up to Warnings are a report for users. Each pass computes it anew, and no decision depends on it.
            properties:
              admission:
                description: Admission is set if the API server stored another template
                  than the one that was written to the target.
                properties:
                  sent:
                    description: Sent and Stored identify the template as it was written,
                      and as the API server answered.
                    type: string
                  stored:
                    type: string
                required:
                - sent
                - stored
                type: object
              admitted:
                description: Admitted is set once the hand-back has a place under
                  --max-concurrent.
                type: boolean
              argoCD:
                description: ArgoCD is set if Argo CD has applied the Canary.
                type: boolean
              batchLeftAt:
                description: BatchLeftAt starts that of the pods which a rolling hand-back
                  stops next.
                format: date-time
                type: string
              blocked:
                description: Blocked is set while the hand-back needs help.
                type: boolean
              canary:
                description: Canary is Flagger's last status before Terminating. It
                  is nil until the plan has met its Canary.
                properties:
                  phase:
                    type: string
                  promoted:
                    description: Promoted is true once Flagger has reported a promoted
                      revision, the first one included.
                    type: boolean
                  weight:
                    format: int32
                    type: integer
                type: object
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              copies:
                description: Copies are the anchored ConfigMaps and Secrets. They
                  are never listed, so their names are kept.
                items:
                  description: Reference names an object in the plan's namespace.
                  properties:
                    apiVersion:
                      type: string
                    kind:
                      type: string
                    name:
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                type: array
              copiesOf:
                description: CopiesOf identifies the primary's template and owner
                  for which Copies is complete.
                type: string
              drainAgain:
                description: DrainAgain is set once a check has blocked the removal
                  after the drain. The user's fix moves traffic too.
                type: boolean
              failures:
                additionalProperties:
                  format: date-time
                  type: string
                type: object
              fence:
                description: Fence is set once Flagger is being stopped.
                properties:
                  at:
                    description: At is when the Canary was last suspended.
                    format: date-time
                    type: string
                  finalizationEndsBy:
                    description: FinalizationEndsBy is set while Flagger's own finalizer
                      may be at work.
                    format: date-time
                    type: string
                  lastTransition:
                    description: LastTransition is Flagger's lastTransitionTime at
                      the suspension. A run that changes it has ended.
                    format: date-time
                    type: string
                  resume:
                    description: Resume is set if revert suspended a live Canary,
                      and so must resume it when the hand-back is called off.
                    type: boolean
                  runEndsBy:
                    description: RunEndsBy is set while a run of Flagger's may be
                      going on.
                    format: date-time
                    type: string
                required:
                - at
                type: object
              fewestEndpoints:
                description: FewestEndpoints is the fewest ready endpoints that any
                  pass has seen behind the apex.
                format: int32
                type: integer
              fixedAt:
                description: FixedAt starts the one that DrainAgain asks for.
                format: date-time
                type: string
              format:
                description: Format tells this status from one that an earlier version
                  of revert stored, which lacks it.
                format: int32
                type: integer
              hold:
                description: Hold is set before the target's autoscaler is changed.
                properties:
                  autoscaler:
                    description: Reference names an object in the plan's namespace.
                    properties:
                      apiVersion:
                        type: string
                      kind:
                        type: string
                      name:
                        type: string
                    required:
                    - kind
                    - name
                    type: object
                  contested:
                    description: Contested is set once another writer has changed
                      the minimum of an HPA that was pinned. That is then left alone.
                    type: boolean
                  original:
                    description: 'Original is the user''s count, if there was one:
                      an HPA''s minReplicas, or a ScaledObject''s paused-replicas.'
                    format: int32
                    type: integer
                  scaleDown:
                    description: ScaleDown is set while scaling down is disabled.
                      It is the user's behavior.scaleDown.selectPolicy or paused-scale-in,
                      or "" if there was none.
                    type: string
                  scaleUp:
                    description: ScaleUp is set while an HPA is kept from growing
                      too. It is the user's behavior.scaleUp.selectPolicy, or "" if
                      there was no behavior.
                    type: string
                  written:
                    description: Written lists the counts that the hold has used.
                      Any other value in that field is the user's.
                    items:
                      format: int32
                      type: integer
                    type: array
                required:
                - autoscaler
                type: object
              labelUnusedAt:
                description: LabelUnusedAt is since when no apex has selected the
                  label of a rolling hand-back. The pods lose it a little later.
                format: date-time
                type: string
              message:
                type: string
              noSparePod:
                description: NoSparePod is set if the cause is that not even one more
                  pod fits, and max-unavailable would get round that.
                type: boolean
              orphaned:
                description: Orphaned is set if the Canary was deleted with --cascade=orphan,
                  which means preserve.
                type: boolean
              otherPinned:
                description: OtherExtraLabels names the Services besides the apex
                  of which the same is true.
                items:
                  type: string
                type: array
              otherProviders:
                description: OtherProviders are those whose routes Flagger made or
                  took over under an earlier spec, or for another Canary.
                items:
                  type: string
                type: array
              phase:
                description: Phase is where a plan stands.
                enum:
                - Guarded
                - Reverting
                - Blocked
                - Done
                type: string
              pinned:
                description: |-
                  ExtraLabel is set if the user's selector matches the primary's pods too, so that the apex
                  carries one more label until they are gone.
                type: boolean
              primaryHold:
                description: PrimaryHold is set before the primary's autoscaler is
                  changed, so that the primary can take the traffic back.
                properties:
                  autoscaler:
                    description: Reference names an object in the plan's namespace.
                    properties:
                      apiVersion:
                        type: string
                      kind:
                        type: string
                      name:
                        type: string
                    required:
                    - kind
                    - name
                    type: object
                  contested:
                    description: Contested is set once another writer has changed
                      the minimum of an HPA that was pinned. That is then left alone.
                    type: boolean
                  original:
                    description: 'Original is the user''s count, if there was one:
                      an HPA''s minReplicas, or a ScaledObject''s paused-replicas.'
                    format: int32
                    type: integer
                  scaleDown:
                    description: ScaleDown is set while scaling down is disabled.
                      It is the user's behavior.scaleDown.selectPolicy or paused-scale-in,
                      or "" if there was none.
                    type: string
                  scaleUp:
                    description: ScaleUp is set while an HPA is kept from growing
                      too. It is the user's behavior.scaleUp.selectPolicy, or "" if
                      there was no behavior.
                    type: string
                  written:
                    description: Written lists the counts that the hold has used.
                      Any other value in that field is the user's.
                    items:
                      format: int32
                      type: integer
                    type: array
                required:
                - autoscaler
                type: object
              primaryPeak:
                description: PrimaryPeak is how many pods the primary asks for while
                  it has the traffic. Once it has lost that, the number only rises.
                format: int32
                type: integer
              primaryServiceUID:
                description: PrimaryServiceUID remembers the anchored primary of a
                  Service target, whose owners a promotion replaces.
                type: string
              provider:
                description: Provider is the one that was detected, where --mesh-provider
                  proved wrong.
                type: string
              reason:
                description: Reason and Message say why the step is not done.
                type: string
              receipt:
                description: Receipt is set when the release begins.
                properties:
                  askedBy:
                    type: string
                  at:
                    format: date-time
                    type: string
                  canary:
                    description: Canary names the Canary. Kept is set if it stayed,
                      with its primary, as the hand-back annotation asks.
                    type: string
                  cloned:
                    description: Cloned names the ConfigMaps and Secrets that were
                      made to hold the promoted configuration.
                    items:
                      type: string
                    type: array
                  fewestEndpoints:
                    description: FewestEndpoints is the fewest ready endpoints that
                      were seen behind the apex.
                    format: int32
                    type: integer
                  imagesAfter:
                    items:
                      type: string
                    type: array
                  imagesBefore:
                    description: ImagesBefore are those that the primary ran, and
                      ImagesAfter those that serve in the end.
                    items:
                      type: string
                    type: array
                  kept:
                    type: boolean
                  new:
                    items:
                      type: string
                    type: array
                  outcome:
                    description: Outcome is how a hand-back ended.
                    enum:
                    - HandedBack
                    - Preserved
                    - Released
                    - TargetGone
                    type: string
                  preserved:
                    description: Preserved names the generated objects that were left
                      in place.
                    items:
                      type: string
                    type: array
                  routing:
                    description: Routing lists the Services and routes through which
                      the target serves. New names those of them that no manifest
                      holds.
                    items:
                      description: Reference names an object in the plan's namespace.
                      properties:
                        apiVersion:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                    type: array
                  setAside:
                    description: SetAside names the images, fields and configuration
                      that were not promoted, and so are not running.
                    items:
                      type: string
                    type: array
                  startedAt:
                    description: StartedAt is when the hand-back was asked for. AskedBy
                      is by whom, as the Canary or its field managers state it.
                    format: date-time
                    type: string
                  strategy:
                    description: Strategy is not set unless the target serves.
                    type: string
                  target:
                    description: Target names the workload. Flagger copies annotations
                      to a new primary, where the receipt means nothing.
                    type: string
                  warnings:
                    description: Warnings are those that stood at the end.
                    items:
                      description: Warning is a problem that does not stop the hand-back.
                      properties:
                        message:
                          type: string
                        reason:
                          description: Reason is the cause of a wait, a block or an
                            event. The runbook, docs/runbook.md, says what each means
                            and how to resolve it.
                          type: string
                      required:
                      - message
                      - reason
                      type: object
                    type: array
                required:
                - at
                - outcome
                type: object
              released:
                description: 'TargetIsUsers is set once the target''s template is
                  its user''s again: after a kept hand-back is done, or a roll has
                  left the primary without pods.'
                type: boolean
              restoration:
                description: Restoration is set before the target's template is changed.
                properties:
                  cloned:
                    items:
                      type: string
                    type: array
                  found:
                    description: Found and Restored identify the template that was
                      first set aside, and the one last written.
                    type: string
                  generation:
                    description: Generation is the target's generation before that
                      write.
                    format: int64
                    type: integer
                  restored:
                    type: string
                  setAside:
                    description: SetAside and Cloned go into the receipt.
                    items:
                      type: string
                    type: array
                  undone:
                    description: Undone counts how often another writer has replaced
                      the restored template.
                    format: int32
                    type: integer
                type: object
              rolling:
                description: Rolling is set while the hand-back replaces pods a few
                  at a time, and stays for a Canary that is kept.
                properties:
                  admissionSeconds:
                    description: AdmissionSeconds is how long that takes, unless a
                      pod has all of Gates as its readiness gates.
                    format: int32
                    type: integer
                  balancer:
                    description: Balancer is set if a load balancer registers the
                      apex's pods, and needs time to admit a new one.
                    type: boolean
                  begun:
                    description: Begun is set before the apex first selects the label
                      that both copies share.
                    type: boolean
                  direction:
                    description: Direction is where a rolling hand-back takes the
                      traffic.
                    enum:
                    - ToTarget
                    - OnTarget
                    - ToPrimary
                    - Ending
                    type: string
                  gates:
                    items:
                      type: string
                    type: array
                  joinedAt:
                    format: date-time
                    type: string
                  labelledAt:
                    description: LabelledAt is since when the pods have had that label,
                      and JoinedAt since when the apex has selected all of them by
                      it.
                    format: date-time
                    type: string
                  ready:
                    description: Ready is how many of the target's pods were last
                      seen ready.
                    format: int32
                    type: integer
                  size:
                    description: Size is how many pods the primary must get back.
                    format: int32
                    type: integer
                  stalled:
                    description: Stalled is no longer used.
                    type: boolean
                  suspended:
                    description: Suspended names the new Canaries that are suspended
                      until the primary is whole, with spaces between them.
                    type: string
                  why:
                    description: Why is the reason for which it rolls.
                    type: string
                required:
                - direction
                type: object
              setbacks:
                description: Setbacks is set once the target has lost pods while it
                  had the traffic.
                properties:
                  brokenDrains:
                    description: BrokenDrains counts the times that the traffic stayed,
                      but the drain had to start again.
                    format: int32
                    type: integer
                  cause:
                    description: Cause describes the last of these.
                    type: string
                  returns:
                    description: Returns counts the times that the traffic went back
                      to the primary.
                    format: int32
                    type: integer
                  steadySince:
                    description: SteadySince is since when the target has been at
                      full size again.
                    format: date-time
                    type: string
                type: object
              shieldedAt:
                description: ShieldedAt is when traffic was last taken from the target's
                  pods. They are not replaced until it has drained.
                format: date-time
                type: string
              startedAt:
                format: date-time
                type: string
              statedReplicas:
                description: StatedReplicas is what the target's manifest last gave
                  it, before Flagger overwrote that.
                properties:
                  manager:
                    type: string
                  replicas:
                    format: int32
                    type: integer
                required:
                - manager
                - replicas
                type: object
              step:
                description: Step is the first step that is not done.
                type: string
              stepSince:
                description: StepSince is when that step was reached, and StartedAt
                  when the hand-back was asked for.
                format: date-time
                type: string
              targetGoneAt:
                description: TargetGoneAt starts the time that a deleted target has
                  to come back.
                format: date-time
                type: string
              timedOut:
                description: TimedOut is set once a step has outlasted the timeout,
                  and the on-timeout annotation has taken over.
                type: boolean
              trafficMovedAt:
                description: TrafficMovedAt starts the primary's drain.
                format: date-time
                type: string
              trafficReturnedAt:
                description: TrafficReturnedAt starts the target's, on the way back.
                format: date-time
                type: string
              waitEndsAt:
                description: WaitEndsAt is set for a wait whose end is known, such
                  as the drain.
                format: date-time
                type: string
              waits:
                additionalProperties:
                  format: date-time
                  type: string
                description: Waits holds since when each unfinished step has been
                  waiting, and Failures since when it has been meeting errors.
                type: object
              warmedAt:
                description: WarmedAt is since when the routes of a cloud's Gateway
                  have named the apex, at weight 0.
                format: date-time
                type: string
              warnings:
                description: Warnings are the problems that stand now. Each was also
                  sent as an event.
                items:
                  description: Warning is a problem that does not stop the hand-back.
                  properties:
                    message:
                      type: string
                    reason:
                      description: Reason is the cause of a wait, a block or an event.
                        The runbook, docs/runbook.md, says what each means and how
                        to resolve it.
                      type: string
                  required:
                  - message
                  - reason
                  type: object
                type: array
              writes:
                description: Writes are the changes that must stay in place until
                  the end.
                items:
                  description: Write is a change that another writer may undo.
                  properties:
                    aim:
                      type: string
                    by:
                      description: By is the field manager that undid it last.
                      type: string
                    object:
                      description: Object has the form Kind/name. Aim says what the
                        change makes it do, and Step is the step that makes it.
                      type: string
                    redoneAt:
                      format: date-time
                      type: string
                    step:
                      type: string
                    undone:
                      description: Undone counts how often the change had to be made
                        again, and RedoneAt is when it last was.
                      format: int32
                      type: integer
                  required:
                  - aim
                  - object
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
