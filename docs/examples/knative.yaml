apiVersion: restate.dev/v1
kind: RestateCluster
metadata:
  name: serverless
spec:
  compute:
    image: docker.restate.dev/restatedev/restate:1.8
  storage:
    size: 2Gi
  security:
    networkPeers:
      ingress:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: default
    # A Route leads to Knative's gateway, and not to the service's pods. This rule lets Restate call every Knative
    # service behind that gateway. Keep the namespace that your gateway runs in.
    networkEgressRules:
      - to:
          - namespaceSelector:
              matchExpressions:
                - key: kubernetes.io/metadata.name
                  operator: In
                  values: [kourier-system, knative-serving, knative-serving-ingress, istio-system, contour-internal]
---
apiVersion: restate.dev/v1beta1
kind: RestateDeployment
metadata:
  name: reports
spec:
  deploymentMode: knative
  knative:
    maxScale: 10
  restate:
    register:
      cluster: serverless
  template:
    spec:
      containers:
        - name: reports
          image: reports:1
          ports:
            - name: h2c
              containerPort: 9080
