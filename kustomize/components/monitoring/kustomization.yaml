# For the Prometheus operator, and for Grafana's dashboard sidecar.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - service-monitor.yaml
  - pod-monitor.yaml
  - alerts.yaml
configMapGenerator:
  - name: restate-operator-dashboard
    namespace: restate-operator
    files:
      - restate-operator.json=dashboard.json
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
      annotations:
        kustomize.toolkit.fluxcd.io/substitute: disabled
