apiVersion: v1
kind: Service
metadata:
  name: restate-operator
  labels:
    app: restate-operator
    app.kubernetes.io/name: restate-operator
spec:
  type: ClusterIP
  # The metrics say why the operator is not ready.
  publishNotReadyAddresses: true
  selector:
    app: restate-operator
  ports:
    - name: http
      port: 80
      targetPort: 8080
      protocol: TCP
