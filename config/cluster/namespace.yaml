apiVersion: v1
kind: Namespace
metadata:
  name: revert-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
