{{- $selected := include "operator.metadata" . | fromYaml | merge (dict "labels" (deepCopy (.Values.serviceMonitor.labels | default dict))) }}
{{- with .Values.serviceMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- toYaml $selected | nindent 2 }}
  {{- with $.Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  jobLabel: {{ include "operator.name" $ }}
  selector:
    {{- include "operator.selector" $ | nindent 4 }}
  {{- with .targetLabels }}
  targetLabels:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  endpoints:
    - port: http
      # The label namespace is an object's, and not the operator's.
      honorLabels: true
      {{- range $field, $value := pick . "path" "scheme" "interval" "scrapeTimeout" "relabelings" "metricRelabelings" }}
      {{- with $value }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- end }}
{{- end }}
{{- if or .Values.podMonitor .Values.nodeScraper }}
---
{{ set (.Files.Get "files/pod-monitor.yaml" | fromYaml) "metadata" $selected | toYaml }}
{{- end }}
{{- if .Values.alerts }}
---
{{ set (.Files.Get "files/alerts.yaml" | fromYaml) "metadata" $selected | toYaml }}
{{- end }}
{{- if .Values.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "operator.name" . }}-dashboard
  namespace: {{ .Release.Namespace }}
  labels:
    grafana_dashboard: "1"
data:
  restate-operator.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
