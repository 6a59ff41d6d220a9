# For a kustomization that holds only AppProjects with orphanedResources: it turns that on in any other.
# It replaces their ignore lists.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target:
      group: argoproj.io
      kind: AppProject
    patch: |
      apiVersion: argoproj.io/v1alpha1
      kind: AppProject
      metadata:
        name: any
      spec:
        orphanedResources:
          ignore:
            # A version's record has no owner on purpose. Deleting one can take the version's pods.
            - group: operator.restate.dev
              kind: RestateVersion
            # The copies of snapshotConfig are named DEPLOYMENT-HASH-ORIGINAL-DIGEST. A hash has only the letters
            # 456789bcdf, which tells them from the names that kustomize generates.
            - kind: ConfigMap
              name: "*-[456789bcdf][456789bcdf][456789bcdf][456789bcdf][456789bcdf][456789bcdf]*-*-??????????"
            - kind: Secret
              name: "*-[456789bcdf][456789bcdf][456789bcdf][456789bcdf][456789bcdf][456789bcdf]*-*-??????????"
