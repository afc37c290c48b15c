apiVersion: v1
kind: Service
metadata:
  name: daemonset-exporter
spec:
  ports:
    - {name: web, port: 10076, targetPort: web}
