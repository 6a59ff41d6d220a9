apiVersion: v2
name: restate-operator-helm
description: A Kubernetes operator for Restate, for teams who deploy through Flux or Argo CD.
type: application
# make dist sets the release's version.
version: 0.0.0
kubeVersion: ">=1.30.0-0"
dependencies:
  - name: restate-operator-crds
    version: 0.0.0
    condition: installCrds
