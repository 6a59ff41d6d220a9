# Admits nothing to the operator but its metrics port. Egress stays open, since users name the admin URLs.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - policy.yaml
