apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crd.yaml
  - handler.yaml
  - cloud.yaml
  - operator.yaml
  # From kubectl restate remote rbac -f operator.yaml
  - roles.yaml
