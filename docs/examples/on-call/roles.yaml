# The rights that the commands in docs/incidents.md need, for the group on-call. The services are in the namespace
# shop, and the RestateCluster is named restate. Leave out the rules of the commands that the group is not to use.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: on-call
  namespace: shop
rules:
  # All commands read these. abort, promote, retry and move --to patch an annotation.
  - apiGroups: [restate.dev]
    resources: [restatedeployments]
    verbs: [get, list, patch]
  - apiGroups: [operator.restate.dev]
    resources: [restateversions]
    verbs: [get, list]
  # logs and restart
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get, list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods, pods/log]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: on-call
  namespace: shop
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: on-call}
subjects: [{kind: Group, name: on-call}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: on-call
  namespace: restate
rules:
  - apiGroups: [""]
    resources: [pods, pods/log, services]
    verbs: [get, list]
  # invocations, cancel, kill, resume, move and ui. This opens the whole admin API, with every team's services.
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  # ctl. This opens the nodes' data and their Secrets.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  # signing-key reads the private key.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [signing]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: on-call
  namespace: restate
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: on-call}
subjects: [{kind: Group, name: on-call}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: on-call
rules:
  - apiGroups: [restate.dev]
    resources: [restatecloudenvironments, restateclusters]
    verbs: [get, list]
  # restart of the cluster. This lets them change its spec too.
  - apiGroups: [restate.dev]
    resources: [restateclusters]
    resourceNames: [restate]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: on-call
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: on-call}
subjects: [{kind: Group, name: on-call}]
