{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "operator.metadata" . | fromYaml | merge (dict "name" (include "operator.account" .)) | toYaml | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: true
{{- end }}

{{- $rbac := .Values.rbac | default dict }}
{{- if dig "create" true $rbac }}
{{- $grants := list (dict "kind" "Role" "rules" "home" "namespace" .Release.Namespace) }}
{{- $grants = append $grants (dict "kind" "ClusterRole" "rules" (empty .Values.watchNamespaces | ternary "everywhere" "global")) }}
{{- if .Values.awsPodIdentityAssociationCluster }}
{{- $grants = append $grants (dict "kind" "ClusterRole" "rules" "aws" "suffix" "-aws") }}
{{- end }}
{{- if .Values.gcpWorkloadIdentity }}
{{- $grants = append $grants (dict "kind" "ClusterRole" "rules" "gcp" "suffix" "-gcp") }}
{{- end }}
{{- if include "operator.usesAzure" . }}
{{- $grants = append $grants (dict "kind" "ClusterRole" "rules" "azure" "suffix" "-azure") }}
{{- end }}
{{- if .Values.remoteOperators }}
{{- $grants = append $grants (dict "kind" "ClusterRole" "rules" "remote" "suffix" "-remote") }}
{{- end }}
{{- range $grants }}
{{ include "operator.role" (set . "root" $) }}
{{ include "operator.binding" . }}
{{- end }}

{{- with .Values.watchNamespaces }}
{{- $watched := dict "root" $ "kind" "ClusterRole" "rules" "watched" "suffix" "-namespaced" }}
{{ include "operator.role" $watched }}
{{- range . }}
{{ include "operator.binding" (set $watched "namespace" .) }}
{{- end }}
{{- end }}

{{- if .Values.snapshotSecrets }}
{{- $secrets := dict "root" $ "kind" "ClusterRole" "rules" "secrets" "suffix" "-secrets" }}
{{ include "operator.role" $secrets }}
{{- range .Values.watchNamespaces | default (list "") }}
{{ include "operator.binding" (set $secrets "namespace" .) }}
{{- end }}
{{- end }}

{{- if dig "aggregate" true $rbac }}
---
{{ .Files.Get "files/user-roles.yaml" | replace "name: restate-operator" (print "name: " (include "operator.name" .)) }}
{{- end }}
{{- end }}
