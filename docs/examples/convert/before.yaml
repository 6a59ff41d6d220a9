apiVersion: apps/v1
kind: Deployment
metadata:
  name: hello
  namespace: default
spec:
  strategy:
    type: RollingUpdate
  selector:
    matchLabels:
      app: hello
  template:
    metadata:
      labels:
        app: hello
        allow.restate.dev/restate: "true"
    spec:
      containers:
        - name: hello
          image: registry.example.com/team/hello:1
          env:
            - name: GREETING
              value: Hello
          ports:
            - name: http
              containerPort: 9080
          readinessProbe:
            tcpSocket:
              port: http
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
            limits:
              memory: 256Mi
---
apiVersion: v1
kind: Service
metadata:
  name: hello
  namespace: default
spec:
  selector:
    app: hello
  ports:
    - port: 9080
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: hello
  namespace: default
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: hello
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 70
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hello
  namespace: default
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app: hello
