apiVersion: apps/v1
kind: Deployment
metadata:
  name: daemonset-exporter
spec:
  template:
    spec:
      serviceAccountName: daemonset-exporter
      automountServiceAccountToken: true
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: daemonset-exporter
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: exporter
          image: daemonset-exporter:0.2.0
          args:
            - serve
            - --web.listen-address=:10076
            - --web.probe-listen-address=:10077
            - --log.level=info
            - --log.format=text
          ports:
            - {name: web, containerPort: 10076}
            - {name: probes, containerPort: 10077}
          livenessProbe:
            httpGet: {path: /livez, port: probes}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 20m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
