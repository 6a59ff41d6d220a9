# Confines the operator to the namespaces in the key names of the ConfigMap restate-operator-namespaces.
# Each of them also needs ../../watched-namespace. See ../../overlays/namespaced.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - role.yaml
patches:
  - path: global-role.yaml
  - target:
      kind: Deployment
      name: restate-operator
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: WATCH_NAMESPACES
          valueFrom:
            configMapKeyRef:
              name: restate-operator-namespaces
              key: names
