# The rights of a confined operator in one namespace. Include it with that namespace: set.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - binding.yaml
