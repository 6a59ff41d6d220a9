apiVersion: apps/v1
kind: Deployment
metadata:
  name: restate-operator
  labels:
    app: restate-operator
    app.kubernetes.io/name: restate-operator
spec:
  replicas: 1
  selector:
    matchLabels:
      app: restate-operator
  strategy:
    type: RollingUpdate
    # The old pod is told to stop before the new one is made. It can still run for its grace period.
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  template:
    metadata:
      labels:
        app: restate-operator
      annotations:
        kubectl.kubernetes.io/default-container: restate-operator
    spec:
      serviceAccountName: restate-operator
      securityContext:
        fsGroup: 2000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: restate-operator
          image: restate-operator
          imagePullPolicy: IfNotPresent
          ports:
            - name: http
              containerPort: 8080
              protocol: TCP
          env:
            - name: RUST_LOG
              value: info
            - name: OPERATOR_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: OPERATOR_LABEL_NAME
              value: app
            - name: OPERATOR_LABEL_VALUE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['app']
            - name: OPERATOR_POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: OPERATOR_POD_UID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.uid
            - name: GOMEMLIMIT
              valueFrom:
                resourceFieldRef:
                  resource: limits.memory
                  divisor: "1"
          livenessProbe:
            httpGet:
              path: /health
              port: http
            initialDelaySeconds: 5
            periodSeconds: 10
          readinessProbe:
            httpGet:
              path: /ready
              port: http
            initialDelaySeconds: 5
            periodSeconds: 5
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
            limits:
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            runAsUser: 1000
            runAsGroup: 3000
