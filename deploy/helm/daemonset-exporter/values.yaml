image:
  # A published chart names its image here. From a clone, build and push one as docs/install.md shows.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Each replica watches the whole cluster. A second one gives availability, not capacity.
replicas: 1

# Without a priority above your workloads', the exporter can be preempted in the very crunch that it should report.
priorityClassName: ""

# There is no memory limit, because memory grows with the number of pods in the cluster.
resources:
  requests:
    cpu: 20m
    memory: 128Mi

log:
  level: info
  format: text

# More flags for `serve`, such as --nodepool-label=pool.
extraArgs: []
extraEnv: []
# For files that those flags name, such as an Alertmanager's token.
extraVolumes: []
extraVolumeMounts: []

web:
  port: 10076
  # The kubelet's probes have a port of their own, which stays plain HTTP.
  probePort: 10077
  # A Secret with the key web.yml (TLS, basic authentication) and the files that it names by relative paths.
  configSecret: ""
  # Answers `plan --exporter`. Whoever reaches the port can then try any pod against the cluster.
  enablePlan: false

# Warns of a harmful change to a DaemonSet when it is applied. See docs/webhook.md.
webhook:
  enabled: false
  port: 10078
  # Refuse changes that make these worse, such as [blocked, disrupts]. Without any, it only warns.
  denyOn: []
  # Namespaces whose DaemonSets are not reviewed. The release's own is always left out.
  excludedNamespaces: []
  # Added to the ValidatingWebhookConfiguration, which has admissions.enforcer/disabled: "true" for AKS by default.
  annotations: {}
  # Otherwise the chart makes the certificate. Use cert-manager under Argo CD and with helm template.
  certManager:
    enabled: false
    # Such as {kind: ClusterIssuer, name: internal}. The default is a self-signed Issuer.
    issuerRef: {}

# Runs `make-room --follow`, which evicts workload pods when a DaemonSet's pod lacks room. See docs/follow.md.
makeRoom:
  enabled: false
  # The DaemonSets that it may evict pods for, such as [logging/fluent-bit, "monitoring/*"]. "*/*" is all.
  daemonSets: []
  # In a dry run it only logs what it would do, and its account may write nothing.
  dryRun: true
  # A second replica stands by.
  replicas: 1
  # More flags, such as --max-evictions-per-hour=20 or --exclude-pods-in=payments.
  extraArgs: []
  # The default is the exporter's, since it holds the same view of the cluster.
  resources: {}

service:
  annotations: {}

serviceAccount:
  create: true
  # The default is the name of the Deployment.
  name: ""
  annotations: {}

rbac:
  create: true

nodePoolTemplates:
  # Uninstalling keeps the CRD, and with it your objects.
  installCRD: false
  # Write the status of NodePoolTemplates. This is the only write that the account can be granted.
  writeStatus: false

# Where your copy of docs/runbooks.md is, for the links in alerts.
runbookUrl: ""

# Send alerts straight to Alertmanager. Use this or prometheusRule, since both raise the same alerts.
alertmanager:
  # One for each replica of Alertmanager.
  urls: []
  # Sent with every request, such as {X-Scope-OrgID: my-tenant} for Mimir. They are visible in the pod's spec.
  headers: {}
  # Added to every alert, such as {cluster: prod}.
  labels: {}

serviceMonitor:
  enabled: false
  # kube-prometheus-stack selects on {release: ITS_RELEASE_NAME}.
  additionalLabels: {}
  # Merged into the endpoint: interval, scheme, tlsConfig, basicAuth, relabelings and so on.
  endpoint:
    interval: 30s

prometheusRule:
  enabled: false
  # kube-prometheus-stack selects on {release: ITS_RELEASE_NAME}.
  additionalLabels: {}
  # Names of alerts to leave out.
  disabledAlerts: []

# Use these two on Google Managed Prometheus, in place of serviceMonitor and prometheusRule. See docs/platforms.md.
googleManagedPrometheus:
  podMonitoring:
    enabled: false
    # Merged into the endpoint: interval, scheme, tls, basicAuth, metricRelabeling and so on.
    endpoint:
      interval: 30s
  clusterRules:
    enabled: false
    # Names of alerts to leave out.
    disabledAlerts: []

# Lets OpenShift choose the pod's user and group, and has the Prometheus for user workloads evaluate the
# PrometheusRule. The rules also need a setting of the cluster: see docs/platforms.md.
openshift:
  enabled: false

# One ConfigMap for each dashboard, for Grafana's sidecar.
dashboards:
  enabled: false
  # The default is the release's.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

networkPolicy:
  enabled: false
  # Who may reach web.port.
  from:
    - namespaceSelector: {}
      podSelector:
        matchLabels:
          app.kubernetes.io/name: prometheus
  # Who may reach webhook.port, such as [{ipBlock: {cidr: 10.0.0.0/28}}]. The default is everybody.
  apiServer: []
  # If there are rules here, all other egress is denied. Allow the API server, and DNS and Alertmanager if they are used.
  egress: []

podDisruptionBudget:
  enabled: false
  maxUnavailable: 1

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65534
  runAsGroup: 65534
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

podLabels: {}
podAnnotations: {}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
# The default spreads replicas over nodes where it can.
topologySpreadConstraints: []

# The name of the objects. The default is made from the release's name.
fullnameOverride: ""
