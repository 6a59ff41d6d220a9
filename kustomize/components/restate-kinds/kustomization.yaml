# For your own trees: lets images:, replicas:, labels: and generated names reach inside the operator's kinds.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configurations:
  - fields.yaml
