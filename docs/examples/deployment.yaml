apiVersion: restate.dev/v1beta1
kind: RestateDeployment
metadata:
  name: greeter
spec:
  replicas: 1
  restate:
    register:
      cluster: restate
    deletePolicy: background
  selector:
    matchLabels:
      app: greeter
  template:
    metadata:
      labels:
        app: greeter
    spec:
      containers:
        - name: greeter
          image: greeter:1
          ports:
            - name: restate
              containerPort: 9080
          readinessProbe:
            tcpSocket:
              port: restate
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
            limits:
              memory: 256Mi
