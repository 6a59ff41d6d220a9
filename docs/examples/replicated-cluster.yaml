apiVersion: restate.dev/v1
kind: RestateCluster
metadata:
  name: prod
spec:
  cluster:
    replication: 2
    zones:
      replication: 2
    snapshots:
      destination: s3://example-bucket/prod
      region: eu-west-1
      credentialsSecret: snapshots
  backups:
    schedule: "0 3 * * *"
    # All nodes are stopped until their snapshots are cut.
    maxDowntime: 2m
  compute:
    image: docker.restate.dev/restatedev/restate:1.8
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
    topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: DoNotSchedule
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: restate
  storage:
    size: 20Gi
