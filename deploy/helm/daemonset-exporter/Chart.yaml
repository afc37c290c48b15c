apiVersion: v2
name: daemonset-exporter
description: Tells whether each DaemonSet's next pod will run on every node, and what fixes it if not
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
keywords: [prometheus, exporter, daemonset]
