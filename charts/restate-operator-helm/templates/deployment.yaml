{{- $name := include "operator.name" . }}
{{- $azure := .Values.azureWorkloadIdentity | default dict }}
{{- if include "operator.usesAzure" . }}
{{- range list "identityResourceGroupId" "location" "oidcIssuer" "storageContainerId" "roleDefinitionId" }}
{{- $_ := required (printf "Set azureWorkloadIdentity.%s too, or none of its five keys" .) (get $azure .) }}
{{- end }}
{{- end }}
{{- $several := gt (int .Values.replicaCount) 1 -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "operator.metadata" . | nindent 2 }}
  {{- with include "operator.warning" . }}
  annotations:
    operator.restate.dev/warning: {{ quote . }}
  {{- end }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    {{- include "operator.selector" . | nindent 4 }}
  {{- $strategy := .Values.strategy | default (dict "type" "RollingUpdate" "rollingUpdate" (dict "maxSurge" 0 "maxUnavailable" 1)) }}
  strategy:
    {{- eq ($strategy.type | default "") "Recreate" | ternary (omit $strategy "rollingUpdate") $strategy | toYaml | nindent 4 }}
  template:
    metadata:
      labels:
        {{- merge (dict "app" $name) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict) (.Values.podAnnotations | default dict) (dict "kubectl.kubernetes.io/default-container" $name) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "operator.account" . }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "affinity" "nodeSelector" "tolerations" "topologySpreadConstraints" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if and $several (not .Values.topologySpreadConstraints) }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            {{- include "operator.selector" . | nindent 12 }}
      {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: {{ $name }}
          image: {{ print .Values.image.repository ":" (include "operator.version" . | replace "+" "_") (empty .Values.image.digest | ternary "" (print "@" .Values.image.digest)) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          ports:
            - name: http
              containerPort: 8080
              protocol: TCP
          env:
            - name: RUST_LOG
              value: {{ .Values.logging.env_filter | quote }}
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
            {{- range list
              (list "AWS_POD_IDENTITY_ASSOCIATION_CLUSTER" .Values.awsPodIdentityAssociationCluster)
              (list "GCP_WORKLOAD_IDENTITY" (not (empty .Values.gcpWorkloadIdentity)))
              (list "GCP_WORKLOAD_IDENTITY_POOL" .Values.gcpWorkloadIdentityPool)
              (list "AZURE_WI_IDENTITY_RESOURCE_GROUP_ID" $azure.identityResourceGroupId)
              (list "AZURE_WI_LOCATION" $azure.location)
              (list "AZURE_WI_OIDC_ISSUER" $azure.oidcIssuer)
              (list "AZURE_WI_STORAGE_CONTAINER_ID" $azure.storageContainerId)
              (list "AZURE_WI_ROLE_DEFINITION_ID" $azure.roleDefinitionId)
              (list "AZURE_CANARY_IMAGE" .Values.azureCanaryImage)
              (list "MANAGE_NETWORK_POLICIES" (include "operator.ifFalse" .Values.manageNetworkPolicies))
              (list "MANAGE_SECRET_PROVIDER_CLASSES" (include "operator.ifFalse" .Values.manageSecretProviderClasses))
              (list "NODE_SCRAPER" .Values.nodeScraper)
              (list "REMOTE_OPERATORS" (not (empty .Values.remoteOperators)))
              (list "SNAPSHOT_SECRETS" (not (empty .Values.snapshotSecrets)))
              (list "UNINHERITED_KEYS" (join "," .Values.uninheritedKeys))
              (list "CANARY_IMAGE" .Values.canaryImage)
              (list "CLUSTER_DNS" .Values.clusterDns)
              (list "LEADER_ELECT" (or $several .Values.leaderElection))
              (list "WATCH_NAMESPACES" (join "," .Values.watchNamespaces)) }}
            {{- if last . }}
            - name: {{ first . }}
              value: {{ last . | quote }}
            {{- end }}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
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
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
{{- if $several }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "operator.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    {{- include "operator.selector" . | nindent 4 }}
{{- end }}
