# A cluster as the Rust operator leaves it. The name and the uid are filled in by the test.
apiVersion: v1
kind: Namespace
metadata:
  name: <name>
  labels:
    app.kubernetes.io/name: restate
    app.kubernetes.io/instance: <name>
    kustomize.toolkit.fluxcd.io/name: infra
    team: a
  annotations:
    argocd.argoproj.io/tracking-id: infra
  ownerReferences: [{apiVersion: restate.dev/v1, kind: RestateCluster, name: <name>, uid: <uid>, controller: true}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: restate
  namespace: <name>
  labels: &labels
    app.kubernetes.io/name: restate
    app.kubernetes.io/instance: <name>
    kustomize.toolkit.fluxcd.io/name: infra
    team: a
  annotations:
    argocd.argoproj.io/tracking-id: infra
  ownerReferences: [{apiVersion: restate.dev/v1, kind: RestateCluster, name: <name>, uid: <uid>, controller: true}]
spec:
  selector:
    matchLabels: &selector {app.kubernetes.io/name: restate, app.kubernetes.io/instance: <name>}
  serviceName: restate-cluster
  podManagementPolicy: Parallel
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: storage, labels: *selector}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: "1000000000"}}}
  template:
    metadata:
      labels: *labels
      annotations:
        argocd.argoproj.io/tracking-id: infra
        restate.dev/trusted-ca-certs: 7ea530b421a093eafa4f29f628a4de6a315f79581926b2ddd8a86e3de7345807
    spec:
      nodeSelector: {bed: none}
      tolerations: [{key: dedicated, operator: Exists}]
      serviceAccountName: restate
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        {runAsUser: 1000, runAsGroup: 3000, fsGroup: 2000, fsGroupChangePolicy: OnRootMismatch, seccompProfile: {type: RuntimeDefault}}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: config, configMap: {name: restate-config-42c4b0e3}}
        - {name: trusted-ca-0, secret: {secretName: ca-one, items: [{key: cert.pem, path: ca.pem, mode: 292}]}}
        - {name: trusted-ca-1, secret: {secretName: ca-two, items: [{key: root.pem, path: ca.pem, mode: 292}]}}
        - {name: combined-ca-certs, emptyDir: {}}
      initContainers:
        - name: combine-ca-certs
          image: alpine:3.21
          command:
            - sh
            - -c
            - cat /etc/ssl/certs/ca-certificates.crt /trusted-ca-0/ca.pem /trusted-ca-1/ca.pem > /combined-certs/ca-certificates.crt
          securityContext: {allowPrivilegeEscalation: false}
          volumeMounts:
            - {name: trusted-ca-0, mountPath: /trusted-ca-0, readOnly: true}
            - {name: trusted-ca-1, mountPath: /trusted-ca-1, readOnly: true}
            - {name: combined-ca-certs, mountPath: /combined-certs}
      containers:
        - name: restate
          image: restatedev/restate:1.8
          ports: [{name: ingress, containerPort: 8080}, {name: admin, containerPort: 9070}, {name: metrics, containerPort: 5122}]
          readinessProbe: {httpGet: {path: /health, port: 9070}, initialDelaySeconds: 30}
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false}
          volumeMounts:
            - {name: storage, mountPath: /restate-data}
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /config, readOnly: true}
            - {name: combined-ca-certs, mountPath: /combined-certs, readOnly: true}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_ZONE, valueFrom: {fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}}}
            - {name: POD_REGION, valueFrom: {fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/region']"}}}
            - {name: RESTATE_LOG_FORMAT, value: json}
            - {name: RESTATE_CLUSTER_NAME, value: <name>}
            - {name: RESTATE_BASE_DIR, value: /restate-data}
            - {name: RUST_BACKTRACE, value: "1"}
            - {name: RUST_LIB_BACKTRACE, value: "0"}
            - {name: RESTATE_CONFIG, value: /config/config.toml}
            - {name: RESTATE_ADVERTISED_ADDRESS, value: "http://$(POD_NAME).restate-cluster:5122"}
            - {name: RESTATE_NODE_NAME, value: $(POD_NAME)}
            - {name: SSL_CERT_FILE, value: /combined-certs/ca-certificates.crt}
