apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: restate-operator-crds
  namespace: flux-system
spec:
  sourceRef:
    kind: OCIRepository
    name: restate-operator
  path: ./crds
  interval: 1h
  retryInterval: 1m
  wait: true
  timeout: 2m
  # Deleting a CRD deletes all its objects.
  prune: false
  deletionPolicy: Orphan
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: restate-operator
  namespace: flux-system
spec:
  dependsOn:
    - name: restate-operator-crds
  sourceRef:
    kind: OCIRepository
    name: restate-operator
  path: ./operator
  interval: 1h
  retryInterval: 1m
  wait: true
  timeout: 5m
  prune: true
