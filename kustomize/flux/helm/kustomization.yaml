# The CRDs and the operator as HelmReleases, in place of ../operator. Sync this folder with a Kustomization
# named restate-operator that has wait: true, so that ../workloads can depend on it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - releases.yaml
