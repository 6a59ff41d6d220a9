apiVersion: operator.restate.dev/v1alpha1
kind: RemoteOperator
metadata:
  name: webapps
spec:
  target: {apiVersion: platform.example.com/v1, kind: WebApp}
  serviceAccount: {namespace: webapps, name: reconciler}
  operatorBox:
    reconcile:
      remote:
        endpoint: http://server.webapps.svc.cluster.local:8000
        prune: true
        managedResources:
          - kind: Deployment
          - kind: Service
