# Production on AKS. Set all five values in an overlay, by a configMapGenerator with behavior: merge.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../production
components:
  - ../../components/azure
configMapGenerator:
  - name: restate-operator-azure
    namespace: restate-operator
    literals:
      - identityResourceGroupId=
      - location=
      - oidcIssuer=
      - storageContainerId=
      - roleDefinitionId=
