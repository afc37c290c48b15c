apiVersion: v1
kind: Service
metadata:
  name: {{ include "daemonset-exporter.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "daemonset-exporter.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector: {{- include "daemonset-exporter.selectorLabels" . | nindent 4 }}
  ports:
    - {name: web, port: {{ .Values.web.port }}, targetPort: web}
    {{- if (.Values.webhook).enabled }}
    - {name: webhook, port: {{ include "daemonset-exporter.webhookPort" . }}, targetPort: webhook}
    {{- end }}
