apiVersion: v1
kind: Namespace
metadata:
  name: webapps
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: server
  namespace: webapps
spec:
  selector:
    matchLabels: {app: server}
  template:
    metadata:
      labels: {app: server}
    spec:
      containers:
        - name: server
          image: python:3.13-alpine
          command: [python3, /code/server.py]
          readinessProbe:
            tcpSocket: {port: 8000}
          volumeMounts:
            - {name: code, mountPath: /code}
      volumes:
        - name: code
          configMap: {name: code}
---
apiVersion: v1
kind: Service
metadata:
  name: server
  namespace: webapps
spec:
  selector: {app: server}
  ports:
    - port: 8000
