apiVersion: restate.dev/v1
kind: RestateCluster
metadata:
  name: restate
spec:
  compute:
    image: docker.restate.dev/restatedev/restate:1.8
    resources:
      requests:
        cpu: 500m
        memory: 4Gi
      limits:
        memory: 4Gi
  storage:
    size: 2Gi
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
