---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/instance: tunnel-prod
    app.kubernetes.io/name: restate-cloud-tunnel-client
    team: a
  name: tunnel-prod
  namespace: operator
  ownerReferences:
  - apiVersion: restate.dev/v1beta1
    controller: true
    kind: RestateCloudEnvironment
    name: prod
    uid: u
spec:
  selector:
    matchLabels:
      app.kubernetes.io/instance: tunnel-prod
      app.kubernetes.io/name: restate-cloud-tunnel-client
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: tunnel-prod
        app.kubernetes.io/name: restate-cloud-tunnel-client
        team: a
    spec:
      automountServiceAccountToken: false
      containers:
      - env:
        - name: RESTATE_TUNNEL_NAME
          value: u
        - name: RESTATE_SIGNING_PUBLIC_KEY
          value: publickeyv1_a
        - name: RESTATE_ENVIRONMENT_ID
          value: env_1
        - name: RESTATE_CLOUD_REGION
          value: us
        - name: RESTATE_BEARER_TOKEN_FILE
          value: /restate-bearer-token
        - name: RESTATE_REMOTE_PROXY
          value: "true"
        - name: RUST_BACKTRACE
          value: "1"
        - name: RUST_LIB_BACKTRACE
          value: "0"
        - name: RUST_LOG
          value: debug
        image: tunnel
        name: restate-cloud-tunnel-client
        ports:
        - containerPort: 8080
          name: ingress
        - containerPort: 9070
          name: admin
        - containerPort: 9090
          name: health
        readinessProbe:
          httpGet:
            path: /health
            port: 9090
        resources:
          limits:
            cpu: "2"
            memory: 2Gi
          requests:
            cpu: "1"
            memory: 1Gi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /restate-bearer-token
          name: bearer-token
          readOnly: true
          subPath: bearer-token
      securityContext:
        fsGroup: 2000
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 3000
        runAsUser: 1000
        seccompProfile:
          type: RuntimeDefault
      terminationGracePeriodSeconds: 310
      volumes:
      - name: bearer-token
        secret:
          items:
          - key: token
            path: bearer-token
          secretName: cloud
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/instance: tunnel-prod
    app.kubernetes.io/name: restate-cloud-tunnel-client
    team: a
  name: tunnel-prod
  namespace: operator
  ownerReferences:
  - apiVersion: restate.dev/v1beta1
    controller: true
    kind: RestateCloudEnvironment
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
  - name: health
    port: 9090
  selector:
    app.kubernetes.io/instance: tunnel-prod
    app.kubernetes.io/name: restate-cloud-tunnel-client
