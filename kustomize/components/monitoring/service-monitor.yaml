apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: restate-operator
  namespace: restate-operator
spec:
  jobLabel: restate-operator
  selector:
    matchLabels:
      app: restate-operator
  endpoints:
    - port: http
      path: /metrics
      scheme: http
      # The label namespace is an object's, and not the operator's.
      honorLabels: true
