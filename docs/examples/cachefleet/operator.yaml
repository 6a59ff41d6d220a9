apiVersion: operator.restate.dev/v1alpha1
kind: RemoteOperator
metadata:
  name: cachefleets
spec:
  target: {apiVersion: platform.example.com/v1, kind: CacheFleet}
  serviceAccount: {namespace: cachefleets, name: reconciler}
  operatorBox:
    reconcile:
      resync: 10m
      remote:
        restate: {cluster: restate, object: CacheFleet, handler: reconcile}
        finalize:
          deadline: 30m
          retain:
            when:
              - {field: spec.deletionPolicy, equals: Retain}
