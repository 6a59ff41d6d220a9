apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  # A standby, monitoring, and a NetworkPolicy that admits the namespace monitoring.
  - ../release/overlays/production
patches:
  - target:
      kind: Deployment
      name: restate-operator
    patch: |
      # Change: your Prometheus, as NAMESPACE/LABEL=VALUE. It may then scrape Restate's nodes.
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: NODE_SCRAPER, value: monitoring/app.kubernetes.io/name=prometheus}
      # No RestateDeployment can aim the operator at anything else.
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: ALLOWED_ADMIN_URLS, value: "http://restate.*.svc.cluster.local:9070"}
