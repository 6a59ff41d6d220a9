# The operator with a standby, monitoring and a NetworkPolicy. Apply ../../crds first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../operator
components:
  - ../../components/high-availability
  - ../../components/monitoring
  - ../../components/network-policy
