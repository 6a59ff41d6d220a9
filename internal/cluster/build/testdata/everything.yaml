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
  replicas: 0
  selector:
    matchLabels:
      app.kubernetes.io/instance: prod
      app.kubernetes.io/name: restate
  serviceName: restate-cluster
  template:
    metadata:
      annotations:
        note: c
        restate.dev/aws-pod-identity-association-cluster: eks
        restate.dev/aws-pod-identity-association-role-arn: arn
        restate.dev/aws-security-groups: sg-b,sg-a
        restate.dev/gcp-service-account: e@p.iam.gserviceaccount.com
        restate.dev/trusted-ca-certs: ae6dd915c02d12ac5850676a2bb370721a14a3920f597030ecf71e8268fa521c
        scrape: "true"
      labels:
        app.kubernetes.io/instance: prod
        app.kubernetes.io/name: restate
        team: a
        tier: c
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - labelSelector: {}
            topologyKey: host
      automountServiceAccountToken: false
      containers:
      - args:
        - -c
        - run
        command:
        - sh
        env:
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        - name: POD_ZONE
          value: z
        - name: POD_REGION
          valueFrom:
            fieldRef:
              fieldPath: metadata.labels['topology.kubernetes.io/region']
        - name: RESTATE_CLUSTER_NAME
          value: main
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
        - name: RESTATE_LOG_FORMAT
          value: pretty
        - name: SSL_CERT_FILE
          value: /own
        - name: EXTRA
          value: x
        - name: RESTATE_WORKER__INVOKER__REQUEST_IDENTITY_PRIVATE_KEY_PEM_FILE
          value: /signing-key/./k.pem
        image: restate
        imagePullPolicy: Always
        lifecycle:
          preStop:
            sleep:
              seconds: 1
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
        resources:
          limits:
            cpu: 500m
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
        - mountPath: /signing-key
          name: request-signing-private-key-secret-provider
          readOnly: true
        - mountPath: /combined-certs
          name: combined-ca-certs
          readOnly: true
        - mountPath: /scratch
          name: scratch
      dnsConfig:
        nameservers:
        - 192.0.2.1
      dnsPolicy: None
      imagePullSecrets:
      - name: pull
      initContainers:
      - command:
        - sh
        - -c
        - cat /etc/ssl/certs/ca-certificates.crt /trusted-ca-0/ca.pem > /combined-certs/ca-certificates.crt
        image: alpine:3.21
        name: combine-ca-certs
        securityContext:
          allowPrivilegeEscalation: false
        volumeMounts:
        - mountPath: /trusted-ca-0
          name: trusted-ca-0
          readOnly: true
        - mountPath: /combined-certs
          name: combined-ca-certs
      - image: side
        name: side
        restartPolicy: Always
      nodeSelector:
        disk: ssd
      priorityClassName: high
      securityContext:
        fsGroup: 2000
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 3000
        runAsUser: 1000
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: restate
      terminationGracePeriodSeconds: 0
      tolerations:
      - operator: Exists
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: zone
        whenUnsatisfiable: DoNotSchedule
      volumes:
      - emptyDir: {}
        name: tmp
      - configMap:
          name: restate-config-fd1fbcb5
        name: config
      - csi:
          driver: secrets-store.csi.k8s.io
          readOnly: true
          volumeAttributes:
            secretProviderClass: request-signing-key-v1
        name: request-signing-private-key-secret-provider
      - name: trusted-ca-0
        secret:
          items:
          - key: ca.pem
            mode: 292
            path: ca.pem
          secretName: my-ca
      - emptyDir: {}
        name: combined-ca-certs
      - emptyDir: {}
        name: scratch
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
          storage: 1G
      storageClassName: fast
      volumeAttributesClassName: gold
---
apiVersion: batch/v1
kind: Job
metadata:
  annotations:
    note: c
    operator.restate.dev/identity: eks arn
  labels:
    app.kubernetes.io/instance: prod
    app.kubernetes.io/name: restate-pia-canary
    team: a
  name: restate-pia-canary
  namespace: prod
  ownerReferences:
  - apiVersion: restate.dev/v1
    controller: true
    kind: RestateCluster
    name: prod
    uid: u
spec:
  activeDeadlineSeconds: 300
  backoffLimit: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: prod
        app.kubernetes.io/name: restate-pia-canary
    spec:
      containers:
      - command:
        - grep
        - -q
        - AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE
        - /proc/self/environ
        image: alpine:3.21
        name: canary
      dnsConfig:
        nameservers:
        - 192.0.2.1
      dnsPolicy: None
      imagePullSecrets:
      - name: pull
      nodeSelector:
        disk: ssd
      priorityClassName: high
      restartPolicy: Never
      serviceAccountName: restate
      tolerations:
      - operator: Exists
---
apiVersion: batch/v1
kind: Job
metadata:
  annotations:
    note: c
    operator.restate.dev/identity: e@p.iam.gserviceaccount.com
  labels:
    app.kubernetes.io/instance: prod
    app.kubernetes.io/name: restate-wi-canary
    team: a
  name: restate-wi-canary
  namespace: prod
  ownerReferences:
  - apiVersion: restate.dev/v1
    controller: true
    kind: RestateCluster
    name: prod
    uid: u
spec:
  activeDeadlineSeconds: 300
  backoffLimit: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: prod
        app.kubernetes.io/name: restate-wi-canary
    spec:
      containers:
      - command:
        - wget
        - --header
        - 'Metadata-Flavor: Google'
        - -q
        - -O
        - /dev/null
        - http://metadata.google.internal/computeMetadata/v1/instance/service-accounts/default/token
        image: alpine:3.21
        name: canary
      dnsConfig:
        nameservers:
        - 192.0.2.1
      dnsPolicy: None
      imagePullSecrets:
      - name: pull
      nodeSelector:
        disk: ssd
      priorityClassName: high
      restartPolicy: Never
      serviceAccountName: restate
      tolerations:
      - operator: Exists
---
apiVersion: secrets-store.csi.x-k8s.io/v1
kind: SecretProviderClass
metadata:
  annotations:
    note: c
  labels:
    app.kubernetes.io/instance: prod
    app.kubernetes.io/name: restate
    team: a
  name: request-signing-key-v1
  namespace: prod
  ownerReferences:
  - apiVersion: restate.dev/v1
    controller: true
    kind: RestateCluster
    name: prod
    uid: u
spec:
  provider: vault
---
apiVersion: eks.services.k8s.aws/v1alpha1
kind: PodIdentityAssociation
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
  clusterName: eks
  namespace: prod
  roleARN: arn
  serviceAccount: restate
---
apiVersion: vpcresources.k8s.aws/v1beta1
kind: SecurityGroupPolicy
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
  podSelector:
    matchLabels:
      app.kubernetes.io/instance: prod
      app.kubernetes.io/name: restate
  securityGroups:
    groupIds:
    - sg-b
    - sg-a
---
apiVersion: iam.cnrm.cloud.google.com/v1beta1
kind: IAMPolicyMember
metadata:
  annotations:
    cnrm.cloud.google.com/project-id: p
    note: c
  labels:
    app.kubernetes.io/instance: prod
    app.kubernetes.io/name: restate
    team: a
  name: restate-workload-identity
  namespace: prod
  ownerReferences:
  - apiVersion: restate.dev/v1
    controller: true
    kind: RestateCluster
    name: prod
    uid: u
spec:
  member: serviceAccount:p.svc.id.goog[prod/restate]
  resourceRef:
    apiVersion: iam.cnrm.cloud.google.com/v1beta1
    external: projects/p/serviceAccounts/e@p.iam.gserviceaccount.com
    kind: IAMServiceAccount
  role: roles/iam.workloadIdentityUser
