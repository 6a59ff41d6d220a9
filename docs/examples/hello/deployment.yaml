apiVersion: restate.dev/v1beta1
kind: RestateDeployment
metadata:
  name: hello
  namespace: default
spec:
  replicas: 2
  restate:
    register:
      cluster: restate
    # If this object is pruned, its versions drain without it, and a revert takes them back.
    deletePolicy: background
  rollout:
    # Each version keeps a copy of the ConfigMaps that it was started with.
    snapshotConfig: true
  selector:
    matchLabels:
      app: hello
  template:
    metadata:
      labels:
        app: hello
    spec:
      containers:
        - name: hello
          image: registry.example.com/team/hello:1
          env:
            - name: GREETING
              value: Hello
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
