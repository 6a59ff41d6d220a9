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
      cluster: restate
  template:
    spec:
      containers:
        - name: reports
          image: reports:1
          ports:
            - name: h2c
              containerPort: 9080
