# revert for the one namespace that it runs in: set that in your overlay, and have an administrator apply ../crd.
# make generate renders rbac.yaml and controller.yaml from the chart.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [rbac.yaml, controller.yaml]
