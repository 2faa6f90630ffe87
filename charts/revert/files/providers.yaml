# The routes of each provider. All get get, list, watch, patch and delete, unless verbs says otherwise.
apisix:
  - {group: apisix.apache.org, resources: [apisixroutes]}
appmesh:
  - {group: appmesh.k8s.aws, resources: [virtualnodes, virtualrouters, virtualservices]}
contour:
  - {group: projectcontour.io, resources: [httpproxies]}
gatewayapi:
  - {group: gateway.networking.k8s.io, resources: [httproutes]}
gloo:
  - {group: gateway.solo.io, resources: [routetables]}
  - {group: gloo.solo.io, resources: [upstreams]}
istio:
  - {group: networking.istio.io, resources: [virtualservices]}
  - {group: networking.istio.io, resources: [destinationrules], verbs: [get, list, watch, create, patch, delete]}
knative:
  - {group: serving.knative.dev, resources: [services], verbs: [get, list, watch, patch]}
kubernetes: []
kuma:
  - {group: kuma.io, resources: [trafficroutes]}
linkerd: &smi
  - {group: split.smi-spec.io, resources: [trafficsplits]}
nginx: &ingress
  - {group: networking.k8s.io, resources: [ingresses]}
osm: *smi
skipper: *ingress
smi: *smi
traefik:
  - {group: traefik.io, resources: [traefikservices]}
  - {group: traefik.containo.us, resources: [traefikservices]}
