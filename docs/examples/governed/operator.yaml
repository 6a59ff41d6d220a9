# What the operator must reach if its own namespace has a default-deny policy. Add a rule for each RemoteOperator's
# server, and for each Restate that a RestateDeployment names by URL, by Service or in Restate Cloud.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: restate-operator-egress
  namespace: restate-operator
spec:
  podSelector:
    matchLabels:
      app: restate-operator
  policyTypes: [Egress]
  egress:
    # DNS, which OpenShift serves on 5353.
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        - {port: 5353, protocol: UDP}
        - {port: 5353, protocol: TCP}
    # The API server.
    - ports:
        - port: 443
        - port: 6443
    # The admin port and the node port of every RestateCluster.
    - to:
        - namespaceSelector: {}
          podSelector:
            matchLabels:
              app.kubernetes.io/name: restate
      ports:
        - port: 9070
        - port: 5122
