{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "daemonset-exporter.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "daemonset-exporter.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "daemonset-exporter.selectorLabels" . | nindent 6 }}
{{- end }}
