apiVersion: v1
kind: Service
metadata:
  name: orders
spec:
  selector: {app: orders}
  # The console and the metrics matter most while a feed waits, and so is not ready.
  publishNotReadyAddresses: true
  ports:
    - {name: http, port: 9090, targetPort: http}
