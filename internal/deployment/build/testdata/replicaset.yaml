---
apiVersion: operator.restate.dev/v1alpha1
kind: RestateVersion
metadata:
  labels:
    app.kubernetes.io/managed-by: restate-operator
    restate.dev/owned-by: greeter
  name: greeter-dd7674fdc5
  namespace: apps
spec:
  createdAt: "1970-01-01T00:00:00.000000Z"
  deployment: greeter
  inProcessTunnel: true
  mode: replicaset
  replicas: 1
  template: '{"metadata":{"annotations":{},"labels":{"app":"g"}},"spec":{"containers":[{"env":[{"name":"A"}],"name":"a","ports":[{"containerPort":2}]},{"name":"b","ports":[{"containerPort":3,"name":"restate"}]}],"futureField":{"kept":9007199254740993},"initContainers":[{"name":"init","ports":[{"containerPort":1,"name":"restate"}]}]}}'
  workload:
    minReadySeconds: 3
    selector:
      matchExpressions:
      - key: tier
        operator: NotIn
        values:
        - b
        - a
      - key: old
        operator: DoesNotExist
      matchLabels:
        app: g
        pod-template-hash: dd7674fdc5
    template:
      metadata:
        annotations: {}
        labels:
          app: g
          pod-template-hash: dd7674fdc5
      spec:
        containers:
        - env:
          - name: A
          - name: RESTATE_INPROC_TUNNEL_NAME
            value: greeter-dd7674fdc5
          - name: RESTATE_INPROC_ENVIRONMENT_ID
            value: env_1
          - name: RESTATE_INPROC_CLOUD_REGION
            value: us
          - name: RESTATE_INPROC_SIGNING_PUBLIC_KEY
            value: publickeyv1_a
          name: a
          ports:
          - containerPort: 2
        - env:
          - name: RESTATE_INPROC_TUNNEL_NAME
            value: greeter-dd7674fdc5
          - name: RESTATE_INPROC_ENVIRONMENT_ID
            value: env_1
          - name: RESTATE_INPROC_CLOUD_REGION
            value: us
          - name: RESTATE_INPROC_SIGNING_PUBLIC_KEY
            value: publickeyv1_a
          name: b
          ports:
          - containerPort: 3
            name: restate
        futureField:
          kept: 9007199254740993
        initContainers:
        - env:
          - name: RESTATE_INPROC_TUNNEL_NAME
            value: greeter-dd7674fdc5
          - name: RESTATE_INPROC_ENVIRONMENT_ID
            value: env_1
          - name: RESTATE_INPROC_CLOUD_REGION
            value: us
          - name: RESTATE_INPROC_SIGNING_PUBLIC_KEY
            value: publickeyv1_a
          name: init
          ports:
          - containerPort: 1
            name: restate
status:
  since: "1970-01-01T00:00:00Z"
  state: Pending
---
apiVersion: apps/v1
kind: ReplicaSet
metadata:
  annotations:
    note: c
    restate.dev/pod-template: '{"metadata":{"annotations":{},"labels":{"app":"g"}},"spec":{"containers":[{"env":[{"name":"A"}],"name":"a","ports":[{"containerPort":2}]},{"name":"b","ports":[{"containerPort":3,"name":"restate"}]}],"futureField":{"kept":9007199254740993},"initContainers":[{"name":"init","ports":[{"containerPort":1,"name":"restate"}]}]}}'
    restate.dev/tunnel-name: greeter-dd7674fdc5
    serving.knative.dev/rollout-duration: 1s
  labels:
    app: g
    app.kubernetes.io/managed-by: restate-operator
    pod-template-hash: dd7674fdc5
    restate.dev/owned-by: greeter
  name: greeter-dd7674fdc5
  namespace: apps
  ownerReferences:
  - apiVersion: restate.dev/v1beta1
    kind: RestateDeployment
    name: greeter
    uid: u
  - apiVersion: operator.restate.dev/v1alpha1
    controller: true
    kind: RestateVersion
    name: greeter-dd7674fdc5
    uid: ""
spec:
  minReadySeconds: 3
  replicas: 2
  selector:
    matchExpressions:
    - key: tier
      operator: NotIn
      values:
      - b
      - a
    - key: old
      operator: DoesNotExist
    matchLabels:
      app: g
      pod-template-hash: dd7674fdc5
  template:
    metadata:
      annotations: {}
      labels:
        app: g
        pod-template-hash: dd7674fdc5
    spec:
      containers:
      - env:
        - name: A
        - name: RESTATE_INPROC_TUNNEL_NAME
          value: greeter-dd7674fdc5
        - name: RESTATE_INPROC_ENVIRONMENT_ID
          value: env_1
        - name: RESTATE_INPROC_CLOUD_REGION
          value: us
        - name: RESTATE_INPROC_SIGNING_PUBLIC_KEY
          value: publickeyv1_a
        name: a
        ports:
        - containerPort: 2
      - env:
        - name: RESTATE_INPROC_TUNNEL_NAME
          value: greeter-dd7674fdc5
        - name: RESTATE_INPROC_ENVIRONMENT_ID
          value: env_1
        - name: RESTATE_INPROC_CLOUD_REGION
          value: us
        - name: RESTATE_INPROC_SIGNING_PUBLIC_KEY
          value: publickeyv1_a
        name: b
        ports:
        - containerPort: 3
          name: restate
      futureField:
        kept: 9007199254740993
      initContainers:
      - env:
        - name: RESTATE_INPROC_TUNNEL_NAME
          value: greeter-dd7674fdc5
        - name: RESTATE_INPROC_ENVIRONMENT_ID
          value: env_1
        - name: RESTATE_INPROC_CLOUD_REGION
          value: us
        - name: RESTATE_INPROC_SIGNING_PUBLIC_KEY
          value: publickeyv1_a
        name: init
        ports:
        - containerPort: 1
          name: restate
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    note: c
    serving.knative.dev/rollout-duration: 1s
  labels:
    app.kubernetes.io/managed-by: restate-operator
    restate.dev/owned-by: greeter
    team: a
  name: greeter-dd7674fdc5
  namespace: apps
  ownerReferences:
  - apiVersion: apps/v1
    controller: true
    kind: ReplicaSet
    name: greeter-dd7674fdc5
    uid: ""
spec:
  ports:
  - name: restate
    port: 9080
    protocol: TCP
    targetPort: 3
  selector:
    app: g
    pod-template-hash: dd7674fdc5
  type: ClusterIP
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    note: c
    serving.knative.dev/rollout-duration: 1s
  labels:
    app.kubernetes.io/managed-by: restate-operator
    restate.dev/owned-by: greeter
    team: a
  name: greeter-latest
  namespace: apps
  ownerReferences:
  - apiVersion: restate.dev/v1beta1
    controller: true
    kind: RestateDeployment
    name: greeter
    uid: u
  - apiVersion: operator.restate.dev/v1alpha1
    kind: RestateVersion
    name: greeter-dd7674fdc5
    uid: ""
spec:
  ports:
  - name: tcp-2
    port: 2
    protocol: TCP
    targetPort: 2
  - name: restate
    port: 3
    protocol: TCP
    targetPort: 3
  selector:
    app: g
    pod-template-hash: dd7674fdc5
  type: ClusterIP
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  labels:
    app.kubernetes.io/managed-by: restate-operator
    restate.dev/owned-by: greeter
  name: greeter-dd7674fdc5
  namespace: apps
  ownerReferences:
  - apiVersion: restate.dev/v1beta1
    kind: RestateDeployment
    name: greeter
    uid: u
  - apiVersion: operator.restate.dev/v1alpha1
    controller: true
    kind: RestateVersion
    name: greeter-dd7674fdc5
    uid: ""
spec:
  maxReplicas: 2
  minReplicas: 1
  scaleTargetRef:
    apiVersion: apps/v1
    kind: ReplicaSet
    name: greeter-dd7674fdc5
