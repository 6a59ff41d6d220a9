apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crd.yaml
  - server.yaml
  - operator.yaml
  # From kubectl restate remote rbac -f operator.yaml
  - roles.yaml
configMapGenerator:
  - name: code
    namespace: webapps
    files: [server.py]
