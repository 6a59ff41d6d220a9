# The operator's rights in the namespace restate.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: restate
resources:
  - ../../../watched-namespace
  - namespace.yaml
