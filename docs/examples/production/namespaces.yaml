# Deleting a Namespace deletes the volumes and the pods in it, so no tool may prune these.
apiVersion: v1
kind: Namespace
metadata:
  name: prod
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
---
apiVersion: v1
kind: Namespace
metadata:
  # Change: the namespace of your services, here and in service.yaml.
  name: shop
  labels:
    restate.example.com/prod: "true"
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
