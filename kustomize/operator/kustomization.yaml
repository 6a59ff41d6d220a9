# The operator, without its CRDs. Set the image to one that you built.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: restate-operator
resources:
  - namespace.yaml
  - account.yaml
  - roles.yaml
  - user-roles.yaml
  - deployment.yaml
  - service.yaml
