# An operator for the namespaces default and restate alone. Copy it for your own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../operator
  - default
  - restate
components:
  - ../../components/namespaced
configMapGenerator:
  - name: restate-operator-namespaces
    namespace: restate-operator
    literals:
      - names=default,restate
