apiVersion: v1
kind: Namespace
metadata:
  name: daemonset-exporter
  labels:
    pod-security.kubernetes.io/enforce: restricted
