---
apiVersion: v1
kind: Namespace
metadata:
  annotations:
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    note: c
  labels:
    app.kubernetes.io/name: restate
    operator.restate.dev/cluster: prod
    team: a
  name: prod
---
apiVersion: v1
kind: ServiceAccount
metadata:
  annotations:
    note: c
  labels:
    app.kubernetes.io/instance: prod
    app.kubernetes.io/name: restate
    team: a
  name: restate
  namespace: prod
  ownerReferences:
  - apiVersion: restate.dev/v1
    controller: true
    kind: RestateCluster
    name: prod
    uid: u
---
apiVersion: v1
data:
  config.toml: ""
kind: ConfigMap
metadata:
  annotations:
    note: c
  labels:
    app.kubernetes.io/instance: prod
    app.kubernetes.io/name: restate
    team: a
  name: restate-config-42c4b0e3
  namespace: prod
  ownerReferences:
  - apiVersion: restate.dev/v1
    controller: true
    kind: RestateCluster
    name: prod
    uid: u
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    note: c
  labels:
    app.kubernetes.io/instance: prod
    app.kubernetes.io/name: restate
    team: a
  name: restate
  namespace: prod
  ownerReferences:
  - apiVersion: restate.dev/v1
    controller: true
    kind: RestateCluster
    name: prod
    uid: u
spec:
  ports:
  - appProtocol: kubernetes.io/h2c
    name: ingress
    port: 8080
  - appProtocol: kubernetes.io/h2c
    name: admin
    port: 9070
  - appProtocol: kubernetes.io/h2c
    name: metrics
    port: 5122
  selector:
    app.kubernetes.io/instance: prod
    app.kubernetes.io/name: restate
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    note: c
  labels:
    app.kubernetes.io/instance: prod
    app.kubernetes.io/name: restate
    team: a
  name: restate-cluster
  namespace: prod
  ownerReferences:
  - apiVersion: restate.dev/v1
    controller: true
    kind: RestateCluster
    name: prod
    uid: u
spec:
  clusterIP: None
  ports:
  - appProtocol: kubernetes.io/h2c
    name: node
    port: 5122
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/instance: prod
    app.kubernetes.io/name: restate
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  annotations:
    note: c
  labels:
    app.kubernetes.io/instance: prod
    app.kubernetes.io/name: restate
    team: a
  name: restate
  namespace: prod
  ownerReferences:
  - apiVersion: restate.dev/v1
    controller: true
    kind: RestateCluster
    name: prod
    uid: u
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/instance: prod
      app.kubernetes.io/name: restate
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  annotations:
    note: c
  labels:
    app.kubernetes.io/instance: prod
    app.kubernetes.io/name: restate
    team: a
  name: restate
  namespace: prod
  ownerReferences:
  - apiVersion: restate.dev/v1
    controller: true
    kind: RestateCluster
    name: prod
    uid: u
spec:
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/instance: prod
      app.kubernetes.io/name: restate
  serviceName: restate-cluster
  template:
    metadata:
      annotations:
        note: c
      labels:
        app.kubernetes.io/instance: prod
        app.kubernetes.io/name: restate
        team: a
    spec:
      automountServiceAccountToken: false
      containers:
      - env:
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        - name: POD_ZONE
          valueFrom:
            fieldRef:
              fieldPath: metadata.labels['topology.kubernetes.io/zone']
        - name: POD_REGION
          valueFrom:
            fieldRef:
              fieldPath: metadata.labels['topology.kubernetes.io/region']
        - name: RESTATE_LOG_FORMAT
          value: json
        - name: RESTATE_CLUSTER_NAME
          value: prod
        - name: RESTATE_BASE_DIR
          value: /restate-data
        - name: RUST_BACKTRACE
          value: "1"
        - name: RUST_LIB_BACKTRACE
          value: "0"
        - name: RESTATE_CONFIG
          value: /config/config.toml
        - name: RESTATE_ADVERTISED_ADDRESS
          value: http://$(POD_NAME).restate-cluster:5122
        - name: RESTATE_NODE_NAME
          value: $(POD_NAME)
        image: restate
        name: restate
        ports:
        - containerPort: 8080
          name: ingress
        - containerPort: 9070
          name: admin
        - containerPort: 5122
          name: metrics
        readinessProbe:
          httpGet:
            path: /health
            port: 9070
          initialDelaySeconds: 30
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /restate-data
          name: storage
        - mountPath: /tmp
          name: tmp
        - mountPath: /config
          name: config
          readOnly: true
      securityContext:
        fsGroup: 2000
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 3000
        runAsUser: 1000
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: restate
      terminationGracePeriodSeconds: 60
      volumes:
      - emptyDir: {}
        name: tmp
      - configMap:
          name: restate-config-42c4b0e3
        name: config
  volumeClaimTemplates:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      labels:
        app.kubernetes.io/instance: prod
        app.kubernetes.io/name: restate
      name: storage
    spec:
      accessModes:
      - ReadWriteOnce
      resources:
        requests:
          storage: "2147483648"
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  annotations:
    note: c
  labels:
    app.kubernetes.io/instance: prod
    app.kubernetes.io/name: restate
    team: a
  name: deny-all
  namespace: prod
  ownerReferences:
  - apiVersion: restate.dev/v1
    controller: true
    kind: RestateCluster
    name: prod
    uid: u
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/instance: prod
      app.kubernetes.io/name: restate
  policyTypes:
  - Egress
  - Ingress
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  annotations:
    note: c
  labels:
    app.kubernetes.io/instance: prod
    app.kubernetes.io/name: restate
    team: a
  name: allow-egress-to-dns
  namespace: prod
  ownerReferences:
  - apiVersion: restate.dev/v1
    controller: true
    kind: RestateCluster
    name: prod
    uid: u
spec:
  egress:
  - ports:
    - port: 53
      protocol: UDP
    - port: 53
      protocol: TCP
  - ports:
    - port: 5353
      protocol: UDP
    - port: 5353
      protocol: TCP
    to:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: openshift-dns
      podSelector: {}
  podSelector:
    matchLabels:
      app.kubernetes.io/instance: prod
      app.kubernetes.io/name: restate
  policyTypes:
  - Egress
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  annotations:
    note: c
  labels:
    app.kubernetes.io/instance: prod
    app.kubernetes.io/name: restate
    team: a
  name: allow-restate-egress-to-public-internet
  namespace: prod
  ownerReferences:
  - apiVersion: restate.dev/v1
    controller: true
    kind: RestateCluster
    name: prod
    uid: u
spec:
  egress:
  - to:
    - ipBlock:
        cidr: 0.0.0.0/1
        except:
        - 10.0.0.0/8
    - ipBlock:
        cidr: 128.0.0.0/1
        except:
        - 192.168.0.0/16
        - 172.16.0.0/12
        - 169.254.0.0/16
  podSelector:
    matchLabels:
      app.kubernetes.io/instance: prod
      app.kubernetes.io/name: restate
  policyTypes:
  - Egress
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  annotations:
    note: c
  labels:
    app.kubernetes.io/instance: prod
    app.kubernetes.io/name: restate
    team: a
  name: allow-restate-egress
  namespace: prod
  ownerReferences:
  - apiVersion: restate.dev/v1
    controller: true
    kind: RestateCluster
    name: prod
    uid: u
spec:
  egress:
  - ports:
    - port: 5122
      protocol: TCP
    to:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: prod
      podSelector:
        matchLabels:
          app.kubernetes.io/instance: prod
          app.kubernetes.io/name: restate
  - to:
    - namespaceSelector: {}
      podSelector:
        matchLabels:
          allow.restate.dev/prod: "true"
  podSelector:
    matchLabels:
      app.kubernetes.io/instance: prod
      app.kubernetes.io/name: restate
  policyTypes:
  - Egress
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  annotations:
    note: c
  labels:
    app.kubernetes.io/instance: prod
    app.kubernetes.io/name: restate
    team: a
  name: allow-ingress-access
  namespace: prod
  ownerReferences:
  - apiVersion: restate.dev/v1
    controller: true
    kind: RestateCluster
    name: prod
    uid: u
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/instance: prod
      app.kubernetes.io/name: restate
  policyTypes:
  - Ingress
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  annotations:
    note: c
  labels:
    app.kubernetes.io/instance: prod
    app.kubernetes.io/name: restate
    team: a
  name: allow-admin-access
  namespace: prod
  ownerReferences:
  - apiVersion: restate.dev/v1
    controller: true
    kind: RestateCluster
    name: prod
    uid: u
spec:
  ingress:
  - from:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: operator
      podSelector:
        matchLabels:
          app: operator
    ports:
    - port: 9070
      protocol: TCP
  podSelector:
    matchLabels:
      app.kubernetes.io/instance: prod
      app.kubernetes.io/name: restate
  policyTypes:
  - Ingress
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  annotations:
    note: c
  labels:
    app.kubernetes.io/instance: prod
    app.kubernetes.io/name: restate
    team: a
  name: allow-metrics-access
  namespace: prod
  ownerReferences:
  - apiVersion: restate.dev/v1
    controller: true
    kind: RestateCluster
    name: prod
    uid: u
spec:
  ingress:
  - from:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: prod
      podSelector:
        matchLabels:
          app.kubernetes.io/instance: prod
          app.kubernetes.io/name: restate
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: operator
      podSelector:
        matchLabels:
          app: operator
    ports:
    - port: 5122
      protocol: TCP
  podSelector:
    matchLabels:
      app.kubernetes.io/instance: prod
      app.kubernetes.io/name: restate
  policyTypes:
  - Ingress
