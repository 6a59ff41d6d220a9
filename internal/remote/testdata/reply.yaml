resources:
  - type: deployment
    fields: {name: web, Image: "web:1", port: 80, env: {B: "2", A: "1"}, command: [serve], labels: {tier: front}, annotations: {note: a}}
  - type: statefulset
    fields: {name: db, image: "db:1", replicas: 2, serviceName: db}
  - type: service
    fields: {name: web, port: 8080, targetPort: 80, type: NodePort}
  - type: configmap
    fields: {name: settings, data: {a: b}}
  - type: secret
    fields: {name: keys, data: {a: Yg==}, stringData: {c: d}}
  - type: serviceaccount
    fields: {name: web}
  - type: job
    fields: {name: migrate, image: "web:1", args: [up]}
  - type: cronjob
    fields: {name: sweep, image: "web:1", schedule: "0 0 1 1 *", concurrencyPolicy: FORBID}
  - type: ingress
    fields: {name: web, serviceName: web, servicePort: 8080, host: example.com, ingressClass: nginx}
  - type: custom
    fields: {name: limits, apiVersion: v1, kind: LimitRange, spec: {limits: [{type: Container, max: {cpu: 4}}]}}
  - apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    forceConflict: false
    metadata: {name: closed, resourceVersion: "1"}
    spec: {podSelector: {}}
