apiVersion: apps/v1
kind: Deployment
metadata:
  name: cloud
  namespace: cachefleets
spec:
  selector:
    matchLabels: {app: cloud}
  template:
    metadata:
      labels: {app: cloud}
    spec:
      containers:
        - name: cloud
          # Built from ./cloud
          image: cachefleet-cloud
          readinessProbe:
            tcpSocket: {port: 8000}
---
apiVersion: v1
kind: Service
metadata:
  name: cloud
  namespace: cachefleets
spec:
  selector: {app: cloud}
  ports:
    - port: 8000
