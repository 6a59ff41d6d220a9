# The CRDs alone, so that cluster-wide changes are reviewed apart from the operator's.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - remoteoperators.yaml
  - restatebackups.yaml
  - restatecloudenvironments.yaml
  - restateclusters.yaml
  - restatedeployments.yaml
  - restateversions.yaml
