# A cluster for a namespace with Pod Security restricted, a ResourceQuota and a default-deny policy.
# The operator's own NetworkPolicies give its nodes and its Jobs what they need.
apiVersion: restate.dev/v1
kind: RestateCluster
metadata:
  name: governed
spec:
  compute:
    image: docker.restate.dev/restatedev/restate:1.8
    resources:
      requests:
        cpu: "1"
        memory: 4Gi
      limits:
        memory: 4Gi
  helpers:
    resources:
      requests:
        cpu: 50m
        memory: 128Mi
      limits:
        memory: 128Mi
    labels:
      # A sidecar that never exits keeps a Job from completing.
      sidecar.istio.io/inject: "false"
  storage:
    size: 20Gi
  security:
    restrictedPods: true
