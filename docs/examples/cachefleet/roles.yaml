apiVersion: v1
kind: ServiceAccount
metadata:
  name: reconciler
  namespace: cachefleets
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: remote-operator:cachefleets
rules:
- apiGroups:
  - platform.example.com
  resources:
  - cachefleets
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - platform.example.com
  resources:
  - cachefleets/status
  verbs:
  - patch
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: remote-operator:cachefleets
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: remote-operator:cachefleets
subjects:
- kind: ServiceAccount
  name: reconciler
  namespace: cachefleets
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: remote-operator:cachefleets:impersonate
  namespace: cachefleets
rules:
- apiGroups:
  - ""
  resourceNames:
  - reconciler
  resources:
  - serviceaccounts
  verbs:
  - impersonate
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: remote-operator:cachefleets:impersonate
  namespace: cachefleets
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: remote-operator:cachefleets:impersonate
subjects:
- kind: ServiceAccount
  name: restate-operator
  namespace: restate-operator
