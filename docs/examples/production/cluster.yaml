apiVersion: restate.dev/v1
kind: RestateCluster
metadata:
  name: prod
spec:
  cluster:
    # Each record is on two nodes, in two zones. So any one zone can fail.
    replication: 2
    zones:
      replication: 2
    # These let Restate trim its logs, and let a new node catch up. They are no backup.
    snapshots:
      # Change: your bucket and its region.
      destination: s3://example-bucket/prod
      region: eu-west-1
      credentialsSecret: snapshots
  backups:
    # All nodes stop until their volumes are snapshotted, so pick a quiet hour. This is in UTC.
    schedule: "0 3 * * *"
    keep: 7
    maxDowntime: 2m
  compute:
    image: docker.restate.dev/restatedev/restate:1.8.1
    replicas: 3
    resources:
      requests:
        cpu: "2"
        memory: 8Gi
      limits:
        memory: 8Gi
    env:
      # Restate does not size this by the limit. Leave room for its other memory.
      - name: RESTATE_ROCKSDB_TOTAL_MEMORY_SIZE
        value: 4GiB
  storage:
    size: 50Gi
  security:
    restrictedPods: true
    requestSigningPrivateKey:
      version: v1
      secret:
        secretName: signing
        key: private.pem
    # Who may call. With no list for admin, only the operator reaches the admin port.
    networkPeers:
      ingress:
        - namespaceSelector:
            matchExpressions:
              - key: kubernetes.io/metadata.name
                operator: In
                # Change: the namespace of your ingress controller, and those of your callers.
                values: [gateway, shop]
    # Only namespaces with this label may register services.
    namespaceSelector:
      matchLabels:
        restate.example.com/prod: "true"
    # A service belongs to the namespace that serves it, so no other can take it.
    serviceOwnership: Namespace
