---
apiVersion: serving.knative.dev/v1
kind: Configuration
metadata:
  annotations:
    note: c
    restate.dev/deployment: greeter
    restate.dev/pod-template: '{"metadata":{"annotations":{"autoscaling.knative.dev/target":"7"}},"spec":{"containers":[{"name":"a","ports":[{"containerPort":9080,"name":"h2c"}]}],"timeoutSeconds":60}}'
    restate.dev/tag: 45df5b7965
  labels:
    app.kubernetes.io/managed-by: restate-operator
    team: a
  name: greeter-45df5b7965
  namespace: apps
  ownerReferences:
  - apiVersion: restate.dev/v1beta1
    kind: RestateDeployment
    name: greeter
    uid: u
  - apiVersion: operator.restate.dev/v1alpha1
    controller: true
    kind: RestateVersion
    name: greeter-45df5b7965
    uid: ""
spec:
  template:
    metadata:
      annotations:
        autoscaling.knative.dev/max-scale: "5"
        autoscaling.knative.dev/min-scale: "0"
        autoscaling.knative.dev/target: "7"
        restate.dev/deployment: greeter
      labels:
        allow.restate.dev/prod: "true"
        app.kubernetes.io/managed-by: restate-operator
    spec:
      containers:
      - name: a
        ports:
        - containerPort: 9080
          name: h2c
      timeoutSeconds: 60
---
apiVersion: serving.knative.dev/v1
kind: Route
metadata:
  annotations:
    note: c
    restate.dev/deployment: greeter
    serving.knative.dev/rollout-duration: 1s
  labels:
    app.kubernetes.io/managed-by: restate-operator
    networking.knative.dev/visibility: cluster-local
    team: a
  name: greeter-45df5b7965
  namespace: apps
  ownerReferences:
  - apiVersion: serving.knative.dev/v1
    controller: true
    kind: Configuration
    name: greeter-45df5b7965
    uid: ""
spec:
  traffic:
  - configurationName: greeter-45df5b7965
    latestRevision: true
    percent: 100
