apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: webapps.platform.example.com
spec:
  group: platform.example.com
  scope: Namespaced
  names: {kind: WebApp, plural: webapps}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [image]
              properties:
                image: {type: string}
                port: {type: integer, minimum: 1, maximum: 65535, default: 8080}
                replicas: {type: integer, minimum: 1, default: 1}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              # So that Flux does not take a new object for ready.
              default: {observedGeneration: -1}
