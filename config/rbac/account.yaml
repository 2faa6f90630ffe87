apiVersion: v1
kind: Namespace
metadata:
  name: revert-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: revert
  namespace: revert-system
