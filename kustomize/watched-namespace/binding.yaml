apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: restate-operator-namespaced
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: restate-operator-namespaced
subjects:
  - kind: ServiceAccount
    name: restate-operator
    namespace: restate-operator
