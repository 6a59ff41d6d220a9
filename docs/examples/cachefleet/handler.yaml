apiVersion: v1
kind: Namespace
metadata:
  name: cachefleets
---
apiVersion: restate.dev/v1beta1
kind: RestateDeployment
metadata:
  name: handler
  namespace: cachefleets
spec:
  restate:
    register: {cluster: restate}
  template:
    spec:
      containers:
        - name: handler
          # Built from ./handler
          image: cachefleet-handler
          env:
            - {name: CLOUD_URL, value: "http://cloud.cachefleets.svc.cluster.local:8000"}
          readinessProbe:
            tcpSocket: {port: 9080}
