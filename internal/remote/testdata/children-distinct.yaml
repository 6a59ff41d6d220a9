---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    note: a
    orkestra.orkspace.io/managed-by: stores
  labels:
    orkestra-owner: cart
    orkestra.orkspace.io/managed: "true"
    tier: front
  name: web
  namespace: shop
  ownerReferences:
  - apiVersion: demo.test/v1
    blockOwnerDeletion: true
    controller: true
    kind: Store
    name: cart
    uid: u
spec:
  replicas: 1
  selector:
    matchLabels:
      operator.restate.dev/serves: "true"
      operator.restate.dev/workload: web
      orkestra-owner: cart
  template:
    metadata:
      labels:
        operator.restate.dev/serves: "true"
        operator.restate.dev/workload: web
        orkestra-owner: cart
        orkestra.orkspace.io/managed: "true"
    spec:
      containers:
      - command:
        - serve
        env:
        - name: A
          value: "1"
        - name: B
          value: "2"
        image: web:1
        name: web
        ports:
        - containerPort: 80
          protocol: TCP
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  annotations:
    orkestra.orkspace.io/managed-by: stores
  labels:
    orkestra-owner: cart
    orkestra.orkspace.io/managed: "true"
  name: db
  namespace: shop
  ownerReferences:
  - apiVersion: demo.test/v1
    blockOwnerDeletion: true
    controller: true
    kind: Store
    name: cart
    uid: u
spec:
  podManagementPolicy: Parallel
  replicas: 2
  selector:
    matchLabels:
      operator.restate.dev/serves: "true"
      operator.restate.dev/workload: db
      orkestra-owner: cart
  serviceName: db
  template:
    metadata:
      labels:
        operator.restate.dev/serves: "true"
        operator.restate.dev/workload: db
        orkestra-owner: cart
        orkestra.orkspace.io/managed: "true"
    spec:
      containers:
      - image: db:1
        name: db
  updateStrategy:
    type: OnDelete
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    orkestra.orkspace.io/managed-by: stores
  labels:
    orkestra-owner: cart
    orkestra.orkspace.io/managed: "true"
  name: web
  namespace: shop
  ownerReferences:
  - apiVersion: demo.test/v1
    blockOwnerDeletion: true
    controller: true
    kind: Store
    name: cart
    uid: u
spec:
  ports:
  - port: 8080
    protocol: TCP
    targetPort: 80
  selector:
    operator.restate.dev/serves: "true"
    operator.restate.dev/workload: web
    orkestra-owner: cart
  type: NodePort
---
apiVersion: v1
data:
  a: b
kind: ConfigMap
metadata:
  annotations:
    orkestra.orkspace.io/managed-by: stores
  labels:
    orkestra-owner: cart
    orkestra.orkspace.io/managed: "true"
  name: settings
  namespace: shop
  ownerReferences:
  - apiVersion: demo.test/v1
    blockOwnerDeletion: true
    controller: true
    kind: Store
    name: cart
    uid: u
---
apiVersion: v1
data:
  a: Yg==
  c: ZA==
kind: Secret
metadata:
  annotations:
    orkestra.orkspace.io/managed-by: stores
  labels:
    orkestra-owner: cart
    orkestra.orkspace.io/managed: "true"
  name: keys
  namespace: shop
  ownerReferences:
  - apiVersion: demo.test/v1
    blockOwnerDeletion: true
    controller: true
    kind: Store
    name: cart
    uid: u
type: Opaque
---
apiVersion: v1
kind: ServiceAccount
metadata:
  annotations:
    orkestra.orkspace.io/managed-by: stores
  labels:
    orkestra-owner: cart
    orkestra.orkspace.io/managed: "true"
  name: web
  namespace: shop
  ownerReferences:
  - apiVersion: demo.test/v1
    blockOwnerDeletion: true
    controller: true
    kind: Store
    name: cart
    uid: u
---
apiVersion: batch/v1
kind: Job
metadata:
  annotations:
    orkestra.orkspace.io/managed-by: stores
  labels:
    orkestra-owner: cart
    orkestra.orkspace.io/managed: "true"
  name: migrate
  namespace: shop
  ownerReferences:
  - apiVersion: demo.test/v1
    blockOwnerDeletion: true
    controller: true
    kind: Store
    name: cart
    uid: u
spec:
  backoffLimit: 3
  template:
    metadata:
      labels:
        orkestra-owner: cart
        orkestra.orkspace.io/managed: "true"
    spec:
      containers:
      - args:
        - up
        image: web:1
        name: migrate
      restartPolicy: OnFailure
---
apiVersion: batch/v1
kind: CronJob
metadata:
  annotations:
    orkestra.orkspace.io/managed-by: stores
  labels:
    orkestra-owner: cart
    orkestra.orkspace.io/managed: "true"
  name: sweep
  namespace: shop
  ownerReferences:
  - apiVersion: demo.test/v1
    blockOwnerDeletion: true
    controller: true
    kind: Store
    name: cart
    uid: u
spec:
  concurrencyPolicy: Forbid
  jobTemplate:
    metadata:
      labels:
        orkestra-owner: cart
        orkestra.orkspace.io/managed: "true"
    spec:
      template:
        metadata:
          labels:
            orkestra-owner: cart
            orkestra.orkspace.io/managed: "true"
        spec:
          containers:
          - image: web:1
            name: sweep
          restartPolicy: OnFailure
  schedule: 0 0 1 1 *
  suspend: false
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  annotations:
    orkestra.orkspace.io/managed-by: stores
  labels:
    orkestra-owner: cart
    orkestra.orkspace.io/managed: "true"
  name: web
  namespace: shop
  ownerReferences:
  - apiVersion: demo.test/v1
    blockOwnerDeletion: true
    controller: true
    kind: Store
    name: cart
    uid: u
spec:
  ingressClassName: nginx
  rules:
  - host: example.com
    http:
      paths:
      - backend:
          service:
            name: web
            port:
              number: 8080
        path: /
        pathType: Prefix
---
apiVersion: v1
kind: LimitRange
metadata:
  annotations:
    orkestra.orkspace.io/managed-by: stores
  labels:
    orkestra-owner: cart
    orkestra.orkspace.io/managed: "true"
  name: limits
  namespace: shop
  ownerReferences:
  - apiVersion: demo.test/v1
    blockOwnerDeletion: true
    controller: true
    kind: Store
    name: cart
    uid: u
spec:
  limits:
  - max:
      cpu: 4
    type: Container
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  annotations:
    orkestra.orkspace.io/managed-by: stores
  labels:
    orkestra.orkspace.io/managed: "true"
  name: closed
  namespace: shop
  ownerReferences:
  - apiVersion: demo.test/v1
    blockOwnerDeletion: true
    controller: true
    kind: Store
    name: cart
    uid: u
spec:
  podSelector: {}
