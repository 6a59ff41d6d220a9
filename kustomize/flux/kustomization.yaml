# CRDs, then the operator, then clusters, then deployments. Each waits for the one before.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - operator
  - workloads
