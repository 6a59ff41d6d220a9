# The CRDs and the operator, from the artifact of make push.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - source.yaml
  - sync.yaml
