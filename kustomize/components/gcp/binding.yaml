apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: restate-operator-gcp
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: restate-operator-gcp
subjects:
  - kind: ServiceAccount
    name: restate-operator
    namespace: restate-operator
