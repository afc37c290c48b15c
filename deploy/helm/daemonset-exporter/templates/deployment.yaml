apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "daemonset-exporter.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "daemonset-exporter.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "daemonset-exporter.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "daemonset-exporter.labelsWith" (list . .Values.podLabels) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "daemonset-exporter.serviceAccount" . }}
      automountServiceAccountToken: true
      {{- include "daemonset-exporter.podSettings" . | trim | nindent 6 }}
      {{- if not .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "daemonset-exporter.selectorLabels" . | nindent 14 }}
      {{- end }}
      containers:
        - name: exporter
          image: {{ include "daemonset-exporter.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --web.listen-address=:{{ .Values.web.port }}
            - --web.probe-listen-address=:{{ .Values.web.probePort }}
            - --log.level={{ .Values.log.level }}
            - --log.format={{ .Values.log.format }}
            {{- if .Values.web.configSecret }}
            - --web.config.file=/etc/daemonset-exporter/web/web.yml
            {{- end }}
            {{- if .Values.web.enablePlan }}
            - --web.enable-plan
            {{- end }}
            {{- if (.Values.webhook).enabled }}
            - --webhook.listen-address=:{{ include "daemonset-exporter.webhookPort" . }}
            - --webhook.cert-file=/etc/daemonset-exporter/webhook/tls.crt
            - --webhook.key-file=/etc/daemonset-exporter/webhook/tls.key
            {{- if and (include "daemonset-exporter.makeRoom.evicts" .) (dig "replicas" 1 (.Values.makeRoom | default dict) | int) }}
            {{- range concat .Values.makeRoom.daemonSets (.Values.makeRoom.extraArgs | default list) }}
            - {{ printf "--webhook.make-room=%s" . | quote }}
            {{- end }}
            {{- end }}
            {{- with .Values.webhook.denyOn }}
            - --webhook.deny-on={{ join "," . }}
            {{- end }}
            {{- end }}
            {{- if .Values.nodePoolTemplates.writeStatus }}
            - --write-nodepool-status
            {{- end }}
            {{- range .Values.alertmanager.urls }}
            - {{ printf "--alertmanager.url=%s" . | quote }}
            {{- end }}
            {{- range $name, $value := .Values.alertmanager.headers }}
            {{- if eq (lower $name) "authorization" }}
            {{- fail "alertmanager.headers would show Authorization in the pod's spec; use --alertmanager.bearer-token-file" }}
            {{- end }}
            - {{ printf "--alertmanager.header=%s=%s" $name $value | quote }}
            {{- end }}
            {{- range $name, $value := .Values.alertmanager.labels }}
            - {{ printf "--alert.label=%s=%s" $name $value | quote }}
            {{- end }}
            {{- with .Values.runbookUrl }}
            - {{ printf "--alert.runbook-url=%s" . | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.extraEnv }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: web, containerPort: {{ .Values.web.port }}}
            - {name: probes, containerPort: {{ .Values.web.probePort }}}
            {{- if (.Values.webhook).enabled }}
            - {name: webhook, containerPort: {{ include "daemonset-exporter.webhookPort" . }}}
            {{- end }}
          {{- include "daemonset-exporter.probes" . | trim | nindent 10 }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- if or .Values.web.configSecret (.Values.webhook).enabled .Values.extraVolumeMounts }}
          volumeMounts:
            {{- if .Values.web.configSecret }}
            - {name: web-config, mountPath: /etc/daemonset-exporter/web, readOnly: true}
            {{- end }}
            {{- if (.Values.webhook).enabled }}
            - {name: webhook, mountPath: /etc/daemonset-exporter/webhook, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
      {{- if or .Values.web.configSecret (.Values.webhook).enabled .Values.extraVolumes }}
      volumes:
        {{- with .Values.web.configSecret }}
        - {name: web-config, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- if (.Values.webhook).enabled }}
        - {name: webhook, secret: {secretName: {{ include "daemonset-exporter.webhookSecret" . }}}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
