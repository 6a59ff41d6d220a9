apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: restate-operator
  namespace: restate-operator
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app: restate-operator
