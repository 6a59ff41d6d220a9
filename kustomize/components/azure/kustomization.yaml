# Azure Workload Identity, through Azure Service Operator. Provide the five keys below in the ConfigMap
# restate-operator-azure.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - role.yaml
  - binding.yaml
patches:
  - target:
      kind: Deployment
      name: restate-operator
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: AZURE_WI_IDENTITY_RESOURCE_GROUP_ID
          valueFrom:
            configMapKeyRef:
              name: restate-operator-azure
              key: identityResourceGroupId
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: AZURE_WI_LOCATION
          valueFrom:
            configMapKeyRef:
              name: restate-operator-azure
              key: location
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: AZURE_WI_OIDC_ISSUER
          valueFrom:
            configMapKeyRef:
              name: restate-operator-azure
              key: oidcIssuer
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: AZURE_WI_STORAGE_CONTAINER_ID
          valueFrom:
            configMapKeyRef:
              name: restate-operator-azure
              key: storageContainerId
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: AZURE_WI_ROLE_DEFINITION_ID
          valueFrom:
            configMapKeyRef:
              name: restate-operator-azure
              key: roleDefinitionId
