apiVersion: v1
kind: Namespace
metadata:
  name: restate
  annotations:
    # It holds the volumes of the RestateCluster restate.
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
