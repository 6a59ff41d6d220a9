# Scrapes each node of every RestateCluster. Their NetworkPolicies admit Prometheus once the operator has NODE_SCRAPER.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: restate-operator
  namespace: restate-operator
spec:
  namespaceSelector:
    any: true
  selector:
    matchLabels:
      app.kubernetes.io/name: restate
    matchExpressions:
      - key: statefulset.kubernetes.io/pod-name
        operator: Exists
  podMetricsEndpoints:
    - port: metrics
      path: /metrics
      relabelings:
        # The alerts tell the clusters apart by this label, which no other target has.
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_instance]
          targetLabel: restate_cluster
