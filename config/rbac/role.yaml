---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: revert
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  - secrets
  verbs:
  - create
  - delete
  - get
  - patch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - list
  - patch
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
- apiGroups:
  - ""
  resources:
  - services
  verbs:
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - apisix.apache.org
  resources:
  - apisixroutes
  verbs:
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - appmesh.k8s.aws
  resources:
  - virtualnodes
  - virtualrouters
  - virtualservices
  verbs:
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - apps
  resources:
  - controllerrevisions
  - replicasets
  verbs:
  - get
- apiGroups:
  - apps
  resources:
  - daemonsets
  - deployments
  verbs:
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - autoscaling
  resources:
  - horizontalpodautoscalers
  verbs:
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - canary-revert.io
  resources:
  - revertplans
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - canary-revert.io
  resources:
  - revertplans/status
  verbs:
  - patch
- apiGroups:
  - discovery.k8s.io
  resources:
  - endpointslices
  verbs:
  - list
  - watch
- apiGroups:
  - flagger.app
  resources:
  - canaries
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - flagger.app
  resources:
  - canaries/finalizers
  verbs:
  - update
- apiGroups:
  - flagger.app
  resources:
  - canaries/status
  verbs:
  - patch
- apiGroups:
  - gateway.networking.k8s.io
  resources:
  - httproutes
  verbs:
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - gateway.solo.io
  resources:
  - routetables
  verbs:
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - gloo.solo.io
  resources:
  - upstreams
  verbs:
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - keda.sh
  resources:
  - scaledobjects
  verbs:
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - kuma.io
  resources:
  - trafficroutes
  verbs:
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - networking.istio.io
  resources:
  - destinationrules
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - networking.istio.io
  resources:
  - virtualservices
  verbs:
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - networking.k8s.io
  resources:
  - ingresses
  verbs:
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - projectcontour.io
  resources:
  - httpproxies
  verbs:
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - serving.knative.dev
  resources:
  - services
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - split.smi-spec.io
  resources:
  - trafficsplits
  verbs:
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - traefik.containo.us
  - traefik.io
  resources:
  - traefikservices
  verbs:
  - delete
  - get
  - list
  - patch
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: revert
  namespace: revert-system
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
  - get
  - update
