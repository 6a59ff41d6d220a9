apiVersion: restate.dev/v1beta1
kind: RestateCloudEnvironment
metadata:
  name: production
spec:
  environmentId: env_example
  region: eu
  signingPublicKey: publickeyv1_example
  authentication:
    secret:
      name: restate-cloud
      key: token
  allowedNamespaces: [billing]
  tunnel:
    name: production
