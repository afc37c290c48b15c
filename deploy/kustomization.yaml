# The chart's defaults as plain manifests, with the CRD. No image is published: set yours in an overlay, as
# docs/install.md shows.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: daemonset-exporter
resources:
  - crd/nodepooltemplates.yaml
  - manifests/namespace.yaml
  - manifests/rbac.yaml
  - manifests/deployment.yaml
  - manifests/service.yaml
labels:
  - includeSelectors: true
    pairs:
      app.kubernetes.io/name: daemonset-exporter
      app.kubernetes.io/instance: daemonset-exporter
