# How kwok plays the kubelet. nodes.go names the annotations.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: start
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: .status.phase, operator: In, values: [Pending]}
      - {key: '.metadata.annotations["simulate/fail-with"]', operator: DoesNotExist}
  delay:
    durationMilliseconds: 0
    durationFrom:
      jq: {expression: '.metadata.annotations["simulate/start-after"]'}
  next:
    statusTemplate: |
      {{ $address := PodIPWith .spec.nodeName false .metadata.uid .metadata.name .metadata.namespace }}
      phase: Running
      podIP: {{ Quote $address }}
      podIPs: [{ip: {{ Quote $address }}}]
      conditions: [{type: Ready, status: "True", lastTransitionTime: {{ Quote Now }}}]
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: fail
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: .status.containerStatuses, operator: DoesNotExist}
      - {key: '.metadata.annotations["simulate/fail-with"]', operator: Exists}
  next:
    statusTemplate: |
      {{ $container := index .spec.containers 0 }}
      containerStatuses:
        - name: {{ Quote $container.name }}
          image: {{ Quote $container.image }}
          ready: false
          restartCount: 0
          state: {waiting: {reason: {{ index .metadata.annotations "simulate/fail-with" | Quote }}, message: simulated}}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: stop
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: Exists}
  delay:
    durationMilliseconds: 0
    durationFrom:
      jq: {expression: '.metadata.annotations["simulate/stop-after"]'}
  next:
    delete: true
---
# kwok insists on a stage for nodes. Ours are created ready, so this one only repairs a node that is not.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: node
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - {key: .status.conditions, operator: DoesNotExist}
  next:
    statusTemplate: |
      conditions: [{type: Ready, status: "True"}]
