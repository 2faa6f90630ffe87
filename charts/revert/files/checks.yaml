# What the checks read, whichever providers are enabled. All get get, list and watch.

# Policies, budgets, monitors and autoscalers that may name the primary.
- {group: networking.k8s.io, resources: [networkpolicies, ingresses]}
- {group: security.istio.io, resources: [authorizationpolicies]}
- {group: policy, resources: [poddisruptionbudgets]}
- {group: monitoring.coreos.com, resources: [servicemonitors, podmonitors]}
- {group: autoscaling.k8s.io, resources: [verticalpodautoscalers]}
- {group: networking.gke.io, resources: [healthcheckpolicies, gcpbackendpolicies]}

# Signs of a load balancer that registers pods.
- {group: elbv2.k8s.aws, resources: [targetgroupbindings]}
- {group: eks.amazonaws.com, resources: [targetgroupbindings]}

# Routes that may name Flagger's Services, and the backend policies of the same projects.
- {group: apisix.apache.org, resources: [apisixroutes, apisixupstreams]}
- {group: appmesh.k8s.aws, resources: [virtualnodes, virtualrouters, virtualservices]}
- {group: gateway.networking.k8s.io, resources: [httproutes, grpcroutes, tcproutes, udproutes, tlsroutes, backendtlspolicies]}
- {group: gateway.solo.io, resources: [routetables]}
- {group: gloo.solo.io, resources: [upstreams]}
- {group: kuma.io, resources: [trafficroutes]}
- {group: networking.istio.io, resources: [virtualservices, destinationrules]}
- {group: projectcontour.io, resources: [httpproxies]}
- {group: route.openshift.io, resources: [routes]}
- {group: split.smi-spec.io, resources: [trafficsplits]}
- {group: traefik.containo.us, resources: [traefikservices, ingressroutes]}
- {group: traefik.io, resources: [traefikservices, ingressroutes, ingressroutetcps]}
