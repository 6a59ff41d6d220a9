apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: restate-operator
  namespace: flux-system
spec:
  type: oci
  url: oci://registry.example.com
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: restate-operator-crds
  namespace: flux-system
spec:
  interval: 1h
  releaseName: restate-operator-crds
  targetNamespace: restate-operator
  storageNamespace: restate-operator
  install:
    createNamespace: true
  chart:
    spec:
      chart: restate-operator-crds
      version: 0.0.0
      sourceRef:
        kind: HelmRepository
        name: restate-operator
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: restate-operator
  namespace: flux-system
spec:
  interval: 1h
  releaseName: restate-operator
  targetNamespace: restate-operator
  storageNamespace: restate-operator
  install:
    createNamespace: true
  chart:
    spec:
      chart: restate-operator-helm
      version: 0.0.0
      sourceRef:
        kind: HelmRepository
        name: restate-operator
  dependsOn:
    - name: restate-operator-crds
  values:
    installCrds: false
