---
apiVersion: v1
kind: ServiceAccount
metadata:
  annotations:
    azure.workload.identity/client-id: the-client-id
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
        restate.dev/azure-workload-identity-client-id: the-client-id
        restate.dev/trusted-ca-certs: 81bd5304e3111704f0be8730b0d55ef3f1ec59739de1ebce3d5b6c80ee1ffe0c
      labels:
        app.kubernetes.io/instance: prod
        app.kubernetes.io/name: restate
        azure.workload.identity/use: "true"
        only: nodes
        team: a
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: pool
                operator: Exists
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - labelSelector: {}
            topologyKey: host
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
          value: https://$(POD_NAME).restate-cluster:5122
        - name: RESTATE_NODE_NAME
          value: $(POD_NAME)
        - name: RESTATE_AUTO_PROVISION
          value: "false"
        - name: RESTATE_METADATA_CLIENT__ADDRESSES
          value: '["https://restate-0.restate-cluster:5122","https://restate-cluster:5122"]'
        - name: SSL_CERT_FILE
          value: /combined-certs/ca-certificates.crt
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
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /restate-data
          name: storage
        - mountPath: /tmp
          name: tmp
        - mountPath: /config
          name: config
          readOnly: true
        - mountPath: /combined-certs
          name: combined-ca-certs
          readOnly: true
      initContainers:
      - command:
        - sh
        - -c
        - cat /etc/ssl/certs/ca-certificates.crt /trusted-ca-0/ca.pem > /combined-certs/ca-certificates.crt
        image: alpine:3.21
        name: combine-ca-certs
        resources:
          limits:
            memory: 64Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
        volumeMounts:
        - mountPath: /trusted-ca-0
          name: trusted-ca-0
          readOnly: true
        - mountPath: /combined-certs
          name: combined-ca-certs
      priorityClassName: high
      securityContext:
        fsGroupChangePolicy: OnRootMismatch
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: restate
      terminationGracePeriodSeconds: 60
      volumes:
      - emptyDir: {}
        name: tmp
      - configMap:
          name: restate-config-bca9c6d3
        name: config
      - name: trusted-ca-0
        secret:
          items:
          - key: pem
            mode: 292
            path: ca.pem
          secretName: ca
      - emptyDir: {}
        name: combined-ca-certs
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
          storage: "1073741824"
---
apiVersion: batch/v1
kind: Job
metadata:
  annotations:
    note: c
    operator.restate.dev/command: status
    owner: platform
  labels:
    app.kubernetes.io/instance: prod
    app.kubernetes.io/name: restate-ctl
    mesh: "off"
    team: a
  name: restate-ctl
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
      annotations:
        owner: platform
      labels:
        app.kubernetes.io/instance: prod
        app.kubernetes.io/name: restate-ctl
        mesh: "off"
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: pool
                operator: Exists
      automountServiceAccountToken: false
      containers:
      - args:
        - --address=https://restate-0.restate-cluster:5122
        - --yes
        - status
        command:
        - restatectl
        env:
        - name: NO_COLOR
          value: "1"
        - name: RESTATECTL_TLS_CA
          value: /client-certificate/ca.crt
        - name: RESTATECTL_TLS_CERT
          value: /client-certificate/tls.crt
        - name: RESTATECTL_TLS_KEY
          value: /client-certificate/tls.key
        image: restate
        name: restatectl
        resources:
          limits:
            memory: 64Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /client-certificate
          name: client-certificate
          readOnly: true
      priorityClassName: high
      restartPolicy: Never
      securityContext:
        fsGroupChangePolicy: OnRootMismatch
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: restate
      volumes:
      - name: client-certificate
        secret:
          secretName: client
---
apiVersion: batch/v1
kind: Job
metadata:
  annotations:
    note: c
    operator.restate.dev/identity: the-client-id /the/role /subscriptions/s/resourceGroups/g/providers/Microsoft.Storage/storageAccounts/account/blobServices/default/containers/blobs
    owner: platform
  labels:
    app.kubernetes.io/instance: prod
    app.kubernetes.io/name: restate-azure-wi-canary
    mesh: "off"
    team: a
  name: restate-azure-wi-canary
  namespace: prod
  ownerReferences:
  - apiVersion: restate.dev/v1
    controller: true
    kind: RestateCluster
    name: prod
    uid: u
spec:
  activeDeadlineSeconds: 900
  backoffLimit: 1
  template:
    metadata:
      annotations:
        owner: platform
      labels:
        app.kubernetes.io/instance: prod
        app.kubernetes.io/name: restate-azure-wi-canary
        azure.workload.identity/use: "true"
        mesh: "off"
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: pool
                operator: Exists
      containers:
      - env:
        - name: EXPECTED_CLIENT_ID
          value: the-client-id
        - name: CONTAINER_URL
          value: https://account.blob.core.windows.net/blobs
        - name: BLOB_PREFIX
          value: prod/
        - name: TRY_FOR_SECONDS
          value: "660"
        image: curlimages/curl:8.11.1
        name: canary
        resources:
          limits:
            memory: 64Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
      priorityClassName: high
      restartPolicy: Never
      securityContext:
        fsGroupChangePolicy: OnRootMismatch
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: restate
---
apiVersion: managedidentity.azure.com/v1api20230131
kind: UserAssignedIdentity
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
  azureName: prod-restate
  location: westeurope
  operatorSpec:
    configMaps:
      clientId:
        key: clientId
        name: restate-azure-identity
      principalId:
        key: principalId
        name: restate-azure-identity
  owner:
    armId: /subscriptions/s/resourceGroups/g
---
apiVersion: managedidentity.azure.com/v1api20230131
kind: FederatedIdentityCredential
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
  audiences:
  - api://AzureADTokenExchange
  issuer: https://issuer/
  owner:
    name: restate
  subject: system:serviceaccount:prod:restate
---
apiVersion: authorization.azure.com/v1api20220401
kind: RoleAssignment
metadata:
  annotations:
    note: c
  labels:
    app.kubernetes.io/instance: prod
    app.kubernetes.io/name: restate
    team: a
  name: restate-snapshots
  namespace: prod
  ownerReferences:
  - apiVersion: restate.dev/v1
    controller: true
    kind: RestateCluster
    name: prod
    uid: u
spec:
  condition: ((!(ActionMatches{'Microsoft.Storage/storageAccounts/blobServices/containers/blobs/read'}
    AND NOT SubOperationMatches{'Blob.List'}) AND !(ActionMatches{'Microsoft.Storage/storageAccounts/blobServices/containers/blobs/write'})
    AND !(ActionMatches{'Microsoft.Storage/storageAccounts/blobServices/containers/blobs/add/action'})
    AND !(ActionMatches{'Microsoft.Storage/storageAccounts/blobServices/containers/blobs/delete'}))
    OR (@Resource[Microsoft.Storage/storageAccounts/blobServices/containers/blobs:path]
    StringStartsWith 'prod/')) AND ((!(ActionMatches{'Microsoft.Storage/storageAccounts/blobServices/containers/blobs/read'}
    AND SubOperationMatches{'Blob.List'})) OR (@Request[Microsoft.Storage/storageAccounts/blobServices/containers/blobs:prefix]
    StringStartsWith 'prod/'))
  conditionVersion: "2.0"
  owner:
    armId: /subscriptions/s/resourceGroups/g/providers/Microsoft.Storage/storageAccounts/account/blobServices/default/containers/blobs
  principalIdFromConfig:
    key: principalId
    name: restate-azure-identity
  principalType: ServicePrincipal
  roleDefinitionReference:
    armId: /the/role
