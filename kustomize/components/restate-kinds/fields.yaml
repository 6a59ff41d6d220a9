# Where kustomize finds images, counts, labels and names inside the operator's kinds.
images:
  - {group: restate.dev, kind: RestateCluster, path: spec/compute/image}
  - {group: restate.dev, kind: RestateCluster, path: spec/compute/sidecars/image}
  - {group: restate.dev, kind: RestateCloudEnvironment, path: spec/tunnel/image}
replicas:
  - {group: restate.dev, kind: RestateDeployment, path: spec/replicas, create: true}
  - {group: restate.dev, kind: RestateCluster, path: spec/compute/replicas, create: true}
  - {group: restate.dev, kind: RestateCloudEnvironment, path: spec/tunnel/replicas, create: true}
templateLabels:
  - {group: restate.dev, kind: RestateDeployment, path: spec/template/metadata/labels, create: true}
  - {group: restate.dev, kind: RestateCluster, path: spec/compute/labels, create: true}
commonLabels:
  - {group: restate.dev, kind: RestateDeployment, path: spec/template/metadata/labels, create: true}
  - {group: restate.dev, kind: RestateDeployment, path: spec/selector/matchLabels}
  - {group: restate.dev, kind: RestateCluster, path: spec/compute/labels, create: true}
nameReference:
  - kind: ConfigMap
    version: v1
    fieldSpecs:
      - {group: restate.dev, kind: RestateDeployment, path: spec/template/spec/containers/env/valueFrom/configMapKeyRef/name}
      - {group: restate.dev, kind: RestateDeployment, path: spec/template/spec/initContainers/env/valueFrom/configMapKeyRef/name}
      - {group: restate.dev, kind: RestateDeployment, path: spec/template/spec/containers/envFrom/configMapRef/name}
      - {group: restate.dev, kind: RestateDeployment, path: spec/template/spec/initContainers/envFrom/configMapRef/name}
      - {group: restate.dev, kind: RestateDeployment, path: spec/template/spec/volumes/configMap/name}
      - {group: restate.dev, kind: RestateDeployment, path: spec/template/spec/volumes/projected/sources/configMap/name}
      - {group: restate.dev, kind: RestateCluster, path: spec/compute/env/valueFrom/configMapKeyRef/name}
      - {group: restate.dev, kind: RestateCluster, path: spec/compute/sidecars/env/valueFrom/configMapKeyRef/name}
      - {group: restate.dev, kind: RestateCluster, path: spec/compute/sidecars/envFrom/configMapRef/name}
      - {group: restate.dev, kind: RestateCluster, path: spec/compute/extraVolumes/configMap/name}
      - {group: restate.dev, kind: RestateCluster, path: spec/compute/extraVolumes/projected/sources/configMap/name}
      - {group: restate.dev, kind: RestateCloudEnvironment, path: spec/tunnel/env/valueFrom/configMapKeyRef/name}
  - kind: Secret
    version: v1
    fieldSpecs:
      - {group: restate.dev, kind: RestateDeployment, path: spec/template/spec/containers/env/valueFrom/secretKeyRef/name}
      - {group: restate.dev, kind: RestateDeployment, path: spec/template/spec/initContainers/env/valueFrom/secretKeyRef/name}
      - {group: restate.dev, kind: RestateDeployment, path: spec/template/spec/containers/envFrom/secretRef/name}
      - {group: restate.dev, kind: RestateDeployment, path: spec/template/spec/initContainers/envFrom/secretRef/name}
      - {group: restate.dev, kind: RestateDeployment, path: spec/template/spec/volumes/secret/secretName}
      - {group: restate.dev, kind: RestateDeployment, path: spec/template/spec/volumes/projected/sources/secret/name}
      - {group: restate.dev, kind: RestateDeployment, path: spec/template/spec/volumes/csi/nodePublishSecretRef/name}
      - {group: restate.dev, kind: RestateDeployment, path: spec/template/spec/imagePullSecrets/name}
      - {group: restate.dev, kind: RestateCluster, path: spec/compute/env/valueFrom/secretKeyRef/name}
      - {group: restate.dev, kind: RestateCluster, path: spec/compute/sidecars/env/valueFrom/secretKeyRef/name}
      - {group: restate.dev, kind: RestateCluster, path: spec/compute/sidecars/envFrom/secretRef/name}
      - {group: restate.dev, kind: RestateCluster, path: spec/compute/extraVolumes/secret/secretName}
      - {group: restate.dev, kind: RestateCluster, path: spec/compute/extraVolumes/projected/sources/secret/name}
      - {group: restate.dev, kind: RestateCluster, path: spec/compute/extraVolumes/csi/nodePublishSecretRef/name}
      - {group: restate.dev, kind: RestateCluster, path: spec/compute/imagePullSecrets/name}
      - {group: restate.dev, kind: RestateCluster, path: spec/security/requestSigningPrivateKey/secret/secretName}
      - {group: restate.dev, kind: RestateCluster, path: spec/security/trustedCaCerts/secretName}
      - {group: restate.dev, kind: RestateCloudEnvironment, path: spec/tunnel/env/valueFrom/secretKeyRef/name}
      - {group: restate.dev, kind: RestateCloudEnvironment, path: spec/tunnel/imagePullSecrets/name}
      - {group: restate.dev, kind: RestateCloudEnvironment, path: spec/authentication/secret/name}
  - kind: ServiceAccount
    version: v1
    fieldSpecs:
      - {group: restate.dev, kind: RestateDeployment, path: spec/template/spec/serviceAccountName}
  - kind: PersistentVolumeClaim
    version: v1
    fieldSpecs:
      - {group: restate.dev, kind: RestateDeployment, path: spec/template/spec/volumes/persistentVolumeClaim/claimName}
  - kind: RestateCluster
    group: restate.dev
    fieldSpecs:
      - {group: restate.dev, kind: RestateDeployment, path: spec/restate/register/cluster}
  - kind: RestateCloudEnvironment
    group: restate.dev
    fieldSpecs:
      - {group: restate.dev, kind: RestateDeployment, path: spec/restate/register/cloud}
  - kind: RestateDeployment
    group: restate.dev
    fieldSpecs:
      - {kind: HorizontalPodAutoscaler, path: spec/scaleTargetRef/name}
