# For the kustomization that installs Argo CD: health checks and actions for the operator's kinds.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: argocd-cm.yaml
