# Names every object, whatever the release's name. The Deployment's selector is app: NAME.
nameOverride: restate-operator
# More than one turns on leader election, a PodDisruptionBudget and a spread over nodes.
replicaCount: 1
# Turns on leader election for one replica too.
leaderElection: false
# Includes the CRDs. Set it to false where they are installed apart.
installCrds: true

image:
  # make push sets it to the registry that it pushes to.
  repository: restate-operator
  pullPolicy: IfNotPresent
  # Pins the image, as sha256:...
  digest: ""
# The image's tag. Defaults to the chart's version.
version: ""
imagePullSecrets: []

# The name of the EKS cluster. Turns on AWS Pod Identity.
awsPodIdentityAssociationCluster: null
# Turns on GCP Workload Identity.
gcpWorkloadIdentity: null
# The GKE cluster's pool, PROJECT.svc.id.goog, if Google service accounts come from other projects.
gcpWorkloadIdentityPool: null
# Turns on Azure Workload Identity. Set all of identityResourceGroupId, location, oidcIssuer, storageContainerId and
# roleDefinitionId, which are explained with the operator's --azure-wi flags.
azureWorkloadIdentity: null
# The image of its canary Job, which needs curl. Unlike canaryImage, it is in no cluster's pods.
azureCanaryImage: null
# With false, the operator leaves NetworkPolicies alone, and gets no permission on them.
manageNetworkPolicies: true
# The same for SecretProviderClasses.
manageSecretProviderClasses: true
# Turns on the kind RemoteOperator.
remoteOperators: false
# Lets the operator read and create Secrets wherever it acts, so that spec.rollout.snapshotConfig copies them too.
snapshotSecrets: false
# Labels and annotations that children do not inherit, such as a custom tracking label of Argo CD.
# An entry that ends in / is a prefix.
uninheritedKeys: []
clusterDns: null
canaryImage: null
# Confines the operator, and its permissions, to these namespaces.
watchNamespaces: []
logging:
  env_filter: info
# Further variables. Every flag of the operator has one.
env: []

rbac:
  create: true
  # Extends the roles view, edit and admin with the operator's kinds.
  aggregate: true
serviceAccount:
  create: true
  # Defaults to the name of the other objects.
  name: ""
  annotations: {}

podAnnotations: {}
podLabels: {}
priorityClassName: ""
affinity: {}
nodeSelector: {}
tolerations: []
topologySpreadConstraints: []
strategy:
  type: RollingUpdate
  # The old pod is told to stop before the new one is made. It can still run for its grace period.
  rollingUpdate:
    maxSurge: 0
    maxUnavailable: 1
podSecurityContext:
  fsGroup: 2000
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]
  readOnlyRootFilesystem: true
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 3000
# docs/performance.md gives the memory by the size of a fleet. A CPU limit would slow down a rollout of many deployments.
resources:
  requests:
    cpu: 50m
    memory: 128Mi
  limits:
    memory: 512Mi

service:
  type: ClusterIP
  port: 80
  # They go on the ServiceMonitor too.
  annotations: {}
serviceMonitor:
  enabled: false
  path: /metrics
  scheme: http
  interval: ""
  scrapeTimeout: ""
  relabelings: []
  metricRelabelings: []
  targetLabels: []
  # By which Prometheus selects it, and the alert rules.
  labels: {}
# A PodMonitor for the nodes of every RestateCluster.
podMonitor: false
# The pods that scrape those nodes, as NAMESPACE or NAMESPACE/KEY=VALUE. This turns podMonitor on, and has the clusters'
# NetworkPolicies admit those pods to the node port. That port can also control a cluster.
nodeScraper: ""
# A PrometheusRule with the alerts for the operator and for Restate.
alerts: false
# A ConfigMap for Grafana's dashboard sidecar.
dashboard: false
networkPolicy:
  enabled: false
  # Who may read the metrics. Nothing else is admitted.
  from:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
