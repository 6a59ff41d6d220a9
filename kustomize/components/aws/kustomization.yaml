# EKS Pod Identity. Provide the EKS cluster's name as the key cluster of the ConfigMap restate-operator-aws.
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
          name: AWS_POD_IDENTITY_ASSOCIATION_CLUSTER
          valueFrom:
            configMapKeyRef:
              name: restate-operator-aws
              key: cluster
