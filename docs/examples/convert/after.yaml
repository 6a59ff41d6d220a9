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
    deletePolicy: background
  selector:
    matchLabels:
      app: hello-versions
  template:
    metadata:
      labels:
        app: hello-versions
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
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: hello-versions
  namespace: default
spec:
  scaleTargetRef:
    apiVersion: restate.dev/v1beta1
    kind: RestateDeployment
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
  name: hello-versions
  namespace: default
spec:
  minAvailable: 1
  selector:
    matchLabels:
      app: hello-versions
