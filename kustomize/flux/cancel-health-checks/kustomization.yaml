# For the kustomization that installs Flux. A new commit then ends the wait for the one before it, so that a revert,
# an approval or a hot fix is applied at once. It holds for every Kustomization of that controller.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target:
      kind: Deployment
      name: kustomize-controller
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --feature-gates=CancelHealthCheckOnNewRevision=true
