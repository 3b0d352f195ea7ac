apiVersion: v1
kind: Service
metadata:
  name: streaming-bls
spec:
  selector:
    app.kubernetes.io/component: streaming-bls-worker
  ports:
    - {name: http, port: 8000, targetPort: http}
