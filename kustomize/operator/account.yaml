apiVersion: v1
kind: ServiceAccount
metadata:
  name: restate-operator
automountServiceAccountToken: true
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: restate-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: restate-operator
subjects:
  - kind: ServiceAccount
    name: restate-operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: restate-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: restate-operator
subjects:
  - kind: ServiceAccount
    name: restate-operator
