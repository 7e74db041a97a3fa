# The status page has no login and shows the fleet's history, so only Prometheus may connect.
# People use `kubectl port-forward service/outlier-monitor 9464`, or an ingress with a login, added under `from`.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: outlier-monitor
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: outlier-monitor
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: http
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
          podSelector:
            # Not matchLabels, in which kustomize would put the monitor's own name.
            matchExpressions:
              - {key: app.kubernetes.io/name, operator: In, values: [prometheus]}
