apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: restate-operator
  namespace: restate-operator
spec:
  podSelector:
    matchLabels:
      app: restate-operator
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: http
          protocol: TCP
