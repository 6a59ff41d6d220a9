apiVersion: restate.dev/v1
kind: RestateCluster
metadata:
  name: restate
spec:
  cluster:
    autoProvision: true
  compute:
    image: docker.restate.dev/restatedev/restate:1.8
  storage:
    storageRequestBytes: 2147483648
  security:
    networkPeers:
      ingress:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: default
        # Only a RemoteOperator whose reconciler is a Restate handler needs this.
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: restate-operator
  config: |
    auto-provision = false
