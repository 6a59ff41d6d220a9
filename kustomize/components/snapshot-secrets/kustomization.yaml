# Lets the operator read and create Secrets everywhere, so that spec.rollout.snapshotConfig copies them too.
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
          name: SNAPSHOT_SECRETS
          value: "true"
