# For the kustomization that holds your Applications, with Argo CD 3.2 or later. A sync that has failed is then
# tried again with the newest commit, and not with the one that failed.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target:
      group: argoproj.io
      kind: Application
    patch: |
      apiVersion: argoproj.io/v1alpha1
      kind: Application
      metadata:
        name: any
      spec:
        syncPolicy:
          retry:
            refresh: true
            limit: 5
            backoff:
              duration: 5s
              factor: 2
              maxDuration: 30s
