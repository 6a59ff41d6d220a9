# This Service has the ingress port alone, so nothing that leads to it can reach the admin port.
apiVersion: v1
kind: Service
metadata:
  name: restate-ingress
  namespace: prod
spec:
  selector:
    app.kubernetes.io/name: restate
    app.kubernetes.io/instance: prod
  ports:
    - name: http
      port: 80
      targetPort: 8080
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: restate
  namespace: prod
spec:
  # Change: your class, your host and its certificate.
  ingressClassName: example
  tls:
    - hosts: [restate.example.com]
      secretName: restate-example-com
  rules:
    - host: restate.example.com
      http:
        paths:
          # Change: one path for each service that is offered to the outside.
          - path: /Hello
            pathType: Prefix
            backend:
              service:
                name: restate-ingress
                port:
                  name: http
