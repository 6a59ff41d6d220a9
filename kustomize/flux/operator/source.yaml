apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  name: restate-operator
  namespace: flux-system
spec:
  interval: 1h
  url: oci://registry.example.com/restate-operator-manifests
  ref:
    tag: 0.0.0
