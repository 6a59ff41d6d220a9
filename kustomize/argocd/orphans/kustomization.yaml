# For the kustomization that holds an AppProject with orphanedResources. It replaces that project's ignore list.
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
            # The copies of snapshotConfig are named DEPLOYMENT-HASH-ORIGINAL-DIGEST.
            - kind: ConfigMap
              name: "*-*-*-??????????"
            - kind: Secret
              name: "*-*-*-??????????"
