{{- if (.Values.webhook).enabled }}
{{- $name := include "daemonset-exporter.fullname" . }}
{{- $secret := include "daemonset-exporter.webhookSecret" . }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $certManager := .Values.webhook.certManager | default dict }}
{{- $authority := "" }}
{{- if $certManager.enabled }}
{{- if not $certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $secret }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "daemonset-exporter.labels" . | nindent 4 }}
spec:
  selfSigned: {}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $secret }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "daemonset-exporter.labels" . | nindent 4 }}
spec:
  secretName: {{ $secret }}
  dnsNames: [{{ quote $host }}]
  duration: 8760h
  issuerRef: {{- $certManager.issuerRef | default (dict "kind" "Issuer" "name" $secret) | toYaml | nindent 4 }}
{{- else }}
{{- /*
An upgrade keeps the certificate that the chart has made, which an older chart stored under cert-manager's name.
It never takes over one of cert-manager's, since nothing would renew that.
*/}}
{{- $data := dict }}
{{- range $candidate := list (printf "%s-webhook" $name) $secret }}
{{- $found := lookup "v1" "Secret" $.Release.Namespace $candidate }}
{{- if eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $found) $.Release.Name }}
{{- $data = $found.data | default dict }}
{{- end }}
{{- end }}
{{- if not (get $data "ca.crt") }}
{{- $ca := genCA "daemonset-exporter" 3650 }}
{{- $pair := genSignedCert "daemonset-exporter-webhook" nil (list $host) 3650 $ca }}
{{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) }}
{{- end }}
{{- $authority = get $data "ca.crt" }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $secret }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "daemonset-exporter.labels" . | nindent 4 }}
type: kubernetes.io/tls
data: {{- toYaml $data | nindent 2 }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- /* Turning cert-manager off makes a new object, since Helm 4 may not overwrite cert-manager's caBundle. */}}
  name: {{ $secret }}
  labels: {{- include "daemonset-exporter.labels" . | nindent 4 }}
  {{- /* Otherwise AKS edits the namespaceSelector, and Helm 4 fails every upgrade on the conflict. */}}
  {{- $annotations := dict "admissions.enforcer/disabled" "true" }}
  {{- if $certManager.enabled }}
  {{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace $secret) }}
  {{- end }}
  annotations: {{- merge (dict) (.Values.webhook.annotations | default dict) $annotations | toYaml | nindent 4 }}
webhooks:
  - name: daemonsets.daemonset-exporter.io
    admissionReviewVersions: [v1]
    # With the exporter down, every apply goes through.
    failurePolicy: Ignore
    timeoutSeconds: 3
    sideEffects: None
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [CREATE, UPDATE]}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ prepend (.Values.webhook.excludedNamespaces | default list) .Release.Namespace | uniq | toJson }}
    clientConfig:
      service:
        name: {{ $name }}
        namespace: {{ .Release.Namespace | quote }}
        port: {{ include "daemonset-exporter.webhookPort" . }}
        path: /validate
      {{- with $authority }}
      caBundle: {{ . }}
      {{- end }}
{{- end }}
