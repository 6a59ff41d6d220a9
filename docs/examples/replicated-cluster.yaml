apiVersion: restate.dev/v1
kind: RestateCluster
metadata:
  name: prod
spec:
  cluster:
    replication: 2
    snapshots:
      destination: s3://example-bucket/prod
      region: eu-west-1
      credentialsSecret: snapshots
  compute:
    image: docker.restate.dev/restatedev/restate:1.8
    replicas: 3
  storage:
    size: 20Gi
