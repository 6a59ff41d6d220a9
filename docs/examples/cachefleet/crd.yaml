apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cachefleets.platform.example.com
spec:
  group: platform.example.com
  scope: Namespaced
  names: {kind: CacheFleet, plural: cachefleets}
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
              required: [replicas, memoryMiB]
              properties:
                replicas: {type: integer, minimum: 1, maximum: 32}
                memoryMiB: {type: integer, minimum: 64, maximum: 65536, multipleOf: 64}
                deletionPolicy: {type: string, enum: [Delete, Retain], default: Delete}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              # So that Flux does not take a new object for ready.
              default: {observedGeneration: -1}
