apiVersion: restate.dev/v1beta1
kind: RestateDeployment
metadata:
  name: hello
  namespace: shop
spec:
  replicas: 3
  restate:
    register:
      cluster: prod
    deletePolicy: background
    drainingReplicas: 1
  services:
    # Change: the services that your code offers.
    - name: Hello
  rollout:
    snapshotConfig: true
    # A version whose invocations fail or hang in its first 5 minutes is rolled back.
    analysis:
      window: 5m
      stuckAfter: 2m
      maxFailingPercent: 10
      minInvocations: 10
  selector:
    matchLabels:
      app: hello
  template:
    metadata:
      labels:
        app: hello
    spec:
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app: hello
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: hello
          # Change: your image.
          image: registry.example.com/team/hello:1
          envFrom:
            - configMapRef:
                name: restate-key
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
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hello
  namespace: shop
spec:
  # This counts the pods of draining versions too. Raise it if you often have several of those.
  minAvailable: 2
  selector:
    matchLabels:
      app: hello
