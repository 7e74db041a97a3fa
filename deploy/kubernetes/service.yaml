apiVersion: v1
kind: Service
metadata:
  name: outlier-monitor
spec:
  # A worker that is not consuming is the one whose metrics and page matter most.
  publishNotReadyAddresses: true
  # Each worker's page lists its own keys, so a browser must stay with one.
  sessionAffinity: ClientIP
  ports:
    - {name: http, port: 9464, targetPort: http}
