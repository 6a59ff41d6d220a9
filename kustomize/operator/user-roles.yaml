# Extends Kubernetes' own roles view, edit and admin. The cluster-scoped kinds are left to cluster administrators.
# That includes RestateBackups, because taking one can stop a cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: restate-operator-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [restate.dev]
    resources: [restatecloudenvironments, restateclusters, restatedeployments, restatedeployments/scale]
    verbs: [get, list, watch]
  - apiGroups: [operator.restate.dev]
    resources: [remoteoperators, restatebackups, restateversions]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: restate-operator-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [restate.dev]
    resources: [restatedeployments]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [restate.dev]
    resources: [restatedeployments/scale]
    verbs: [update, patch]
