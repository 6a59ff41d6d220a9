# Turns on the kind RemoteOperator. It grants no right to impersonate: each RemoteOperator's own roles do, for one account.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - role.yaml
  - binding.yaml
patches:
  - target:
      kind: Deployment
      name: restate-operator
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: REMOTE_OPERATORS
          value: "true"
