# Production on EKS. Set the cluster's name in an overlay, by a configMapGenerator with behavior: merge.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../production
components:
  - ../../components/aws
configMapGenerator:
  - name: restate-operator-aws
    namespace: restate-operator
    literals:
      - cluster=
