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
      # The operator calls only these URLs, whatever a RestateDeployment names. Separate further ones by commas: other
      # Restates, and the Prometheus of an analysis's checks.
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: ALLOWED_ADMIN_URLS, value: "http://restate.prod.svc.cluster.local:9070"}
