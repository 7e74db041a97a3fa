# Edit monitor.yaml and the image, then: kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/name: outlier-monitor
    includeSelectors: true
images:
  - name: outlier-monitor
    newName: registry.example.com/outlier-monitor
    newTag: 0.1.0
resources:
  - deployment.yaml
  - service.yaml
  - network-policy.yaml
  - service-monitor.yaml # Needs the Prometheus Operator.
configMapGenerator:
  - name: outlier-monitor
    files: [monitor.yaml]
