# For an app of apps. Its waves wait only with the health checks of ../config.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - applications.yaml
