apiVersion: v1
kind: ServiceAccount
metadata:
  name: reconciler
  namespace: webapps
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: remote-operator:webapps
rules:
- apiGroups:
  - platform.example.com
  resources:
  - webapps
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - platform.example.com
  resources:
  - webapps/status
  verbs:
  - patch
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - platform.example.com
  resources:
  - webapps/finalizers
  verbs:
  - update
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - services
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: remote-operator:webapps
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: remote-operator:webapps
subjects:
- kind: ServiceAccount
  name: reconciler
  namespace: webapps
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: remote-operator:webapps:impersonate
  namespace: webapps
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
  name: remote-operator:webapps:impersonate
  namespace: webapps
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: remote-operator:webapps:impersonate
subjects:
- kind: ServiceAccount
  name: restate-operator
  namespace: restate-operator
