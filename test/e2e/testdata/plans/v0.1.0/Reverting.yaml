apiVersion: canary-revert.io/v1alpha1
kind: RevertPlan
metadata:
  annotations:
    canary-revert.io/drain: 87600h
  finalizers:
  - canary-revert.io/finalizer
  name: web
spec:
  autoscaler:
    apiVersion: autoscaling/v2
    kind: HorizontalPodAutoscaler
    name: scale
  canaryUID: $CANARY_UID
  guardedBy: own-controller
  longestRunSeconds: 6
  originals:
  - apiVersion: v1
    kind: Service
    name: web
    spec:
      ports:
      - name: http
        port: 80
        protocol: TCP
        targetPort: 8080
      - name: metrics
        port: 9090
        protocol: TCP
        targetPort: 9090
      selector:
        app: web
        tier: front
  - apiVersion: networking.istio.io/v1beta1
    kind: VirtualService
    name: web
    spec:
      exportTo:
      - .
      hosts:
      - web
      - shop.example.com
      http:
      - match:
        - uri:
            prefix: /cart
        route:
        - destination:
            host: web
        timeout: 3s
      - route:
        - destination:
            host: web
  port: 80
  progressDeadlineSeconds: 600
  provider: istio
  service: web
  target:
    apiVersion: apps/v1
    kind: Deployment
    name: web
status:
  canary:
    phase: Failed
    promoted: true
  conditions:
  - lastTransitionTime: "2026-12-25T13:56:27Z"
    message: the target has the traffic; letting the primary's requests finish for
      87600h0m0s
    reason: Draining
    status: "True"
    type: Reconciling
  copies:
  - apiVersion: v1
    kind: ConfigMap
    name: settings-primary
  - apiVersion: v1
    kind: Secret
    name: password-primary
  copiesOf: 2c015ef7a904238d
  fence:
    at: "2026-12-25T13:56:27Z"
  hold:
    autoscaler:
      apiVersion: autoscaling/v2
      kind: HorizontalPodAutoscaler
      name: scale
    original: 1
    written:
    - 2
  message: the target has the traffic; letting the primary's requests finish for 87600h0m0s
  phase: Reverting
  primaryPeak: 2
  reason: Draining
  restoration:
    found: 359363a7ff8391db
    generation: 5
    restored: 26fcaf88063668e0
    setAside:
    - image web:v2
  startedAt: "2026-12-25T13:56:26Z"
  step: drain
  stepSince: "2026-12-25T13:56:31.731062Z"
  trafficMovedAt: "2026-12-25T13:56:31.731017Z"
