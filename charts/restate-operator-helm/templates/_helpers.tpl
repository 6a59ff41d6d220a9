{{/* Under --reuse-values the defaults are those of the installed chart, so any value of this chart alone can be absent. */}}

{{- define "operator.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "operator.version" -}}
{{ .Values.version | default .Chart.Version }}
{{- end }}

{{- define "operator.account" -}}
{{ .Values.serviceAccount.name | default (include "operator.name" .) }}
{{- end }}

{{- define "operator.metadata" -}}
name: {{ include "operator.name" . }}
namespace: {{ .Release.Namespace }}
labels:
  app: {{ include "operator.name" . }}
  app.kubernetes.io/name: {{ include "operator.name" . }}
  app.kubernetes.io/version: {{ include "operator.version" . | replace "+" "_" | trunc 63 | quote }}
{{- end }}

{{- define "operator.selector" -}}
matchLabels:
  app: {{ include "operator.name" . }}
{{- end }}

{{/* Says so if the values select the Rust operator's image or one of its tags. */}}
{{- define "operator.warning" -}}
{{- if contains "restatedev/restate-operator" .Values.image.repository -}}
image.repository is {{ .Values.image.repository }}, the Rust operator's image. This release would run that operator, which keeps no data from a prune and honours no lease. Set image.repository, and do not use --reuse-values.
{{- else if ne (include "operator.version" .) .Chart.Version -}}
version is {{ .Values.version }}, but the chart's is {{ .Chart.Version }}. If it is left from the Rust operator, no such image exists here. Remove version, and do not use --reuse-values.
{{- end -}}
{{- end }}

{{/* Gives "false" for false, and nothing for true or for an absent value. */}}
{{- define "operator.ifFalse" -}}
{{ if eq (toString .) "false" }}false{{ end }}
{{- end }}

{{- define "operator.usesAzure" -}}
{{ if .Values.azureWorkloadIdentity | default dict | values | compact }}true{{ end }}
{{- end }}

{{/* Each rule in files/rules.yaml names one API group. */}}
{{- define "operator.role" -}}
{{- $unmanaged := dict
  "networking.k8s.io" (include "operator.ifFalse" .root.Values.manageNetworkPolicies)
  "secrets-store.csi.x-k8s.io" (include "operator.ifFalse" .root.Values.manageSecretProviderClasses) }}
{{- $rules := list }}
{{- range get (.root.Files.Get "files/rules.yaml" | fromYaml) .rules }}
{{- if not (get $unmanaged (first .apiGroups)) }}
{{- $rules = append $rules . }}
{{- end }}
{{- end -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
metadata:
  name: {{ include "operator.name" .root }}{{ .suffix }}
  {{- if eq .kind "Role" }}
  namespace: {{ .root.Release.Namespace }}
  {{- end }}
rules:
  {{- $rules | toYaml | nindent 2 }}
{{- end }}

{{- define "operator.binding" -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if .namespace }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  name: {{ include "operator.name" .root }}{{ .suffix }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ include "operator.name" .root }}{{ .suffix }}
subjects:
  - kind: ServiceAccount
    name: {{ include "operator.account" .root }}
    namespace: {{ .root.Release.Namespace }}
{{- end }}
