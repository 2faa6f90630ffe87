apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: revert
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: revert}
subjects:
  - {kind: ServiceAccount, name: revert, namespace: revert-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: revert
  namespace: revert-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: revert}
subjects:
  - {kind: ServiceAccount, name: revert, namespace: revert-system}
