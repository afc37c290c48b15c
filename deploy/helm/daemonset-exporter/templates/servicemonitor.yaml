{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "daemonset-exporter.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "daemonset-exporter.labelsWith" (list . .Values.serviceMonitor.additionalLabels) | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "daemonset-exporter.selectorLabels" . | nindent 6 }}
  endpoints:
    {{- /* Without honorLabels, a DaemonSet's namespace becomes exported_namespace and no rule matches. */}}
    - {{- merge (dict "port" "web" "honorLabels" true) (.Values.serviceMonitor.endpoint | default dict) | toYaml | nindent 6 }}
{{- end }}
