apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: restate-operator-azure
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: restate-operator-azure
subjects:
  - kind: ServiceAccount
    name: restate-operator
    namespace: restate-operator
