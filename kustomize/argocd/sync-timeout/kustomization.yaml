# For the kustomization that installs Argo CD. A sync that waits for a wave then ends after 75 s, and the next commit
# can be applied. It holds for every Application, and Argo CD does not apply the later waves of a sync that has
# timed out. Read "When the next commit is the cure" in docs/gitops.md first.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: argocd-cmd-params-cm
      data:
        controller.sync.timeout.seconds: "75"
  # If the sync before began less than that long ago, Argo CD notices the timeout only when it next polls.
  - patch: |
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: argocd-cm
      data:
        timeout.reconciliation: 30s
        timeout.reconciliation.jitter: 0s
