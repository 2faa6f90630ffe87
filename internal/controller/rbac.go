package controller

// make generate turns these markers into config/rbac/role.yaml.

// +kubebuilder:rbac:groups=canary-revert.io,resources=revertplans,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=canary-revert.io,resources=revertplans/status,verbs=patch
// +kubebuilder:rbac:groups=flagger.app,resources=canaries,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=flagger.app,resources=canaries/status,verbs=patch

// Passing an object to another Canary sets blockOwnerDeletion, as Flagger does.
// +kubebuilder:rbac:groups=flagger.app,resources=canaries/finalizers,verbs=update

// +kubebuilder:rbac:groups=apps,resources=deployments;daemonsets,verbs=get;list;watch;patch;delete
// +kubebuilder:rbac:groups="",resources=services,verbs=get;list;watch;patch;delete
// +kubebuilder:rbac:groups=discovery.k8s.io,resources=endpointslices,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=namespaces,verbs=get;list;watch
// +kubebuilder:rbac:groups=autoscaling,resources=horizontalpodautoscalers,verbs=get;list;watch;patch;delete
// +kubebuilder:rbac:groups=keda.sh,resources=scaledobjects,verbs=get;list;watch;patch;delete

// These are read on demand and never cached. Configuration is read by name only.
// +kubebuilder:rbac:groups="",resources=pods,verbs=list
// +kubebuilder:rbac:groups=apps,resources=replicasets;controllerrevisions,verbs=get
// +kubebuilder:rbac:groups="",resources=configmaps;secrets,verbs=get;create;patch;delete
// +kubebuilder:rbac:groups="",resources=events,verbs=list;create;patch

// +kubebuilder:rbac:groups=networking.istio.io,resources=virtualservices,verbs=get;list;watch;patch;delete
// +kubebuilder:rbac:groups=networking.istio.io,resources=destinationrules,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=gateway.networking.k8s.io,resources=httproutes,verbs=get;list;watch;patch;delete
// +kubebuilder:rbac:groups=networking.k8s.io,resources=ingresses,verbs=get;list;watch;patch;delete
// +kubebuilder:rbac:groups=apisix.apache.org,resources=apisixroutes,verbs=get;list;watch;patch;delete
// +kubebuilder:rbac:groups=appmesh.k8s.aws,resources=virtualnodes;virtualrouters;virtualservices,verbs=get;list;watch;patch;delete
// +kubebuilder:rbac:groups=gateway.solo.io,resources=routetables,verbs=get;list;watch;patch;delete
// +kubebuilder:rbac:groups=gloo.solo.io,resources=upstreams,verbs=get;list;watch;patch;delete
// +kubebuilder:rbac:groups=kuma.io,resources=trafficroutes,verbs=get;list;watch;patch;delete
// +kubebuilder:rbac:groups=projectcontour.io,resources=httpproxies,verbs=get;list;watch;patch;delete
// +kubebuilder:rbac:groups=split.smi-spec.io,resources=trafficsplits,verbs=get;list;watch;patch;delete
// +kubebuilder:rbac:groups=traefik.io;traefik.containo.us,resources=traefikservices,verbs=get;list;watch;patch;delete
// +kubebuilder:rbac:groups=serving.knative.dev,resources=services,verbs=get;list;watch;patch

// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=revert-system,resources=leases,verbs=get;create;update
