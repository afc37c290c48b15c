{{- define "daemonset-exporter.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-daemonset-exporter" .Release.Name) (contains "daemonset-exporter" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{/* The alerts' descriptions find the pods by this name, so it cannot be overridden. */}}
{{- define "daemonset-exporter.selectorLabels" -}}
app.kubernetes.io/name: daemonset-exporter
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "daemonset-exporter.labels" -}}
{{ include "daemonset-exporter.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Takes a list of the root context and more labels. */}}
{{- define "daemonset-exporter.labelsWith" -}}
{{- merge (dict) (last . | default dict) (include "daemonset-exporter.labels" (first .) | fromYaml) | toYaml -}}
{{- end }}

{{- define "daemonset-exporter.serviceAccount" -}}
{{- if .Values.serviceAccount.create -}}
{{- .Values.serviceAccount.name | default (include "daemonset-exporter.fullname" .) -}}
{{- else -}}
{{- required "set serviceAccount.name, or the namespace's default account would get to read every pod" .Values.serviceAccount.name -}}
{{- end -}}
{{- end }}

{{/*
`helm upgrade --reuse-values` takes the defaults of the chart that was installed, not those of values.yaml. So a value
that the first release lacked may be missing, and the templates supply its default.
*/}}
{{- define "daemonset-exporter.webhookPort" -}}
{{- .Values.webhook.port | default 10078 -}}
{{- end }}

{{/* The chart's Secret and cert-manager's differ in name, since Helm refuses one that cert-manager has left. */}}
{{- define "daemonset-exporter.webhookSecret" -}}
{{- include "daemonset-exporter.fullname" . }}-webhook{{ if not (.Values.webhook.certManager).enabled }}-tls{{ end }}
{{- end }}

{{- define "daemonset-exporter.image" -}}
{{- $image := .Values.image -}}
{{- required "set image.repository: the chart in a clone names no image, so build and push one as docs/install.md shows" $image.repository -}}
{{- if $image.digest }}@{{ $image.digest }}{{ else }}:{{ $image.tag | default .Chart.AppVersion }}{{ end -}}
{{- end }}

{{- define "daemonset-exporter.makeRoom.name" -}}
{{- include "daemonset-exporter.fullname" . | trunc 53 | trimSuffix "-" }}-make-room
{{- end }}

{{/* make-room spares the pods of this name and the exporter's, so it cannot be overridden. */}}
{{- define "daemonset-exporter.makeRoom.selectorLabels" -}}
app.kubernetes.io/name: daemonset-exporter-make-room
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes a list of the root context and more labels. */}}
{{- define "daemonset-exporter.makeRoom.labelsWith" -}}
{{- $own := include "daemonset-exporter.makeRoom.selectorLabels" (first .) | fromYaml -}}
{{- merge $own (include "daemonset-exporter.labelsWith" . | fromYaml) | toYaml -}}
{{- end }}

{{- define "daemonset-exporter.makeRoom.metadata" -}}
name: {{ include "daemonset-exporter.makeRoom.name" . }}
labels: {{- include "daemonset-exporter.makeRoom.labelsWith" (list . dict) | nindent 2 }}
{{- end }}

{{/* Empty for a dry run. An upgrade with --reuse-values may lack dryRun, and that is a dry run too. */}}
{{- define "daemonset-exporter.makeRoom.evicts" -}}
{{- if and (.Values.makeRoom).enabled (eq (toString (.Values.makeRoom).dryRun) "false") }}true{{ end -}}
{{- end }}
