package inspect

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
)

// nextStep returns what to do about the reason of a Ready condition that is false.
func (q *inquiry) nextStep(reason meta.Reason) string {
	step, isOurs := nextSteps[reason]
	switch {
	case q.controller == "":
		return "It belongs to another controller. Its events may say more: kubectl describe " + q.reference()
	case !isOurs && q.remote != nil:
		return "The server of RemoteOperator " + q.remote.Name + " gave that reason. Read that server's log."
	case !isOurs:
		return "This plugin is older than the operator. docs/reasons.md of the operator's release explains that reason."
	}

	namespace := q.namespace()
	cluster, _, _ := unstructured.NestedString(q.object.Object, "spec", "restate", "register", "cluster")
	if q.controller == v1alpha1.BackupKind {
		cluster = namespace
	}
	backup, _, _ := unstructured.NestedString(q.object.Object, "spec", "restore", "from")
	return strings.NewReplacer(
		"NAMESPACE", cmp.Or(namespace, "NAMESPACE"), "OBJECT", q.reference(), "NAME", q.object.GetName(),
		"CLUSTER", cmp.Or(cluster, q.object.GetName()), "BACKUP", backup,
	).Replace(step)
}

const (
	followNodes    = "Do what the message says, or revert the commit. kubectl -n NAMESPACE describe pods says more."
	followVersion  = "kubectl -n NAMESPACE get pods shows the pods. Restate routes as before meanwhile."
	followRestate  = "kubectl restate status OBJECT shows what Restate says of each node."
	followCanary   = "kubectl -n NAMESPACE describe jobs shows the check. The nodes stay as they are until it passes."
	followIdentity = "Check the binding of ServiceAccount NAMESPACE/restate in the cloud, and the provider's agent."
	followKnative  = "kubectl -n NAMESPACE describe configurations,revisions,routes shows Knative's side."
	commitSpec     = "Correct that field of OBJECT in Git, or revert the commit that changed it."
)

// nextSteps has each reason that a Ready condition can be false with. The words in capitals are replaced.
var nextSteps = map[meta.Reason]string{
	meta.FailedReconcile: "kubectl get --raw '/readyz?verbose' checks the API server. The operator tries again.",
	meta.InvalidSpec:     commitSpec,
	meta.ChildConflict:   "Delete or rename the other object that the message names. The operator never takes it over.",
	meta.ChildRejected:   "Correct the spec of OBJECT, or exempt its children from the policy that refuses them.",
	meta.AnotherOperator: "Scale the Rust operator's Deployment to zero, and remove it from Git.",
	meta.APINotInstalled: "Install the CRD that the message names, or remove the field that needs it.",
	meta.SecretNotFound:  "Create the Secret that the message names. The operator notices that at once.",

	meta.Unsupported:             "Upgrade Restate one minor version at a time, or remove that option from OBJECT.",
	meta.NetworkPoliciesDisabled: "Remove those fields from OBJECT, and write such NetworkPolicies yourself.",

	meta.StatefulSetScaling:            "kubectl -n NAMESPACE describe statefulset restate shows why a pod is missing.",
	meta.StatefulSetPodNotReady:        followNodes,
	meta.StatefulSetRolling:            "kubectl -n NAMESPACE rollout status statefulset/restate follows the roll.",
	meta.StatefulSetRecreating:         "kubectl -n NAMESPACE get statefulset restate -o yaml shows its finalizers.",
	meta.PersistentVolumeClaimNotBound: "Set spec.storage.storageClassName to one that kubectl get storageclasses lists.",
	meta.StorageChangeRefused:          "Revert spec.storage. The rest of the spec is applied meanwhile.",
	meta.VolumesGrowing:                "kubectl -n NAMESPACE describe pvc shows the driver's events.",
	meta.NamespaceTerminating:          "kubectl describe namespace NAMESPACE shows what is left in it.",
	meta.ProvisioningPodNotRunning:     followNodes,
	meta.ProvisioningFailed:            "Read kubectl -n NAMESPACE logs restate-0, and let the operator reach port 5122.",
	meta.FeatureNotEnabled:             "Give the operator the flag or the permission that the message names.",
	meta.SecretProviderClassesDisabled: commitSpec,
	meta.InvalidClientCertificate:      "Correct that Secret. The operator notices that at once.",

	meta.PodIdentityAssociationNotSynced:     "kubectl -n NAMESPACE describe podidentityassociations says more.",
	meta.PodIdentityAssociationCanaryPending: followCanary,
	meta.PodIdentityAssociationCanaryFailed:  followIdentity,
	meta.IAMPolicyMemberCRDNotFound:          "Install Config Connector, or turn off --gcp-workload-identity.",
	meta.IAMPolicyMemberNotReady:             "kubectl -n NAMESPACE describe iampolicymembers says more.",
	meta.WorkloadIdentityCanaryPending:       followCanary,
	meta.WorkloadIdentityCanaryFailed:        followIdentity,
	meta.AzureIdentityCRDNotFound:            "Install Azure Service Operator, with the CRDs that the message names.",
	meta.AzureIdentityNotReady:               "Describe the object that the message names. Its events say more.",
	meta.AzureIdentityConflict:               "Delete the object that the message names, if nothing needs it.",
	meta.AzureWorkloadIdentityCanaryPending:  followCanary,
	meta.AzureWorkloadIdentityCanaryFailed:   followIdentity,

	meta.NodesNotServing:     followRestate,
	meta.NodesRolling:        followRestate,
	meta.Replicating:         followRestate,
	meta.Shrinking:           followRestate + " Reverting spec.compute.replicas gives the node its work back.",
	meta.RollStopped:         "Revert the commit. The other nodes keep the old template and go on serving.",
	meta.UpgradeRefused:      "Set spec.compute.image to the version that the message names.",
	meta.NodePortUnreachable: "kubectl -n NAMESPACE get networkpolicies lists what may keep the operator from port 5122.",
	meta.TooFewNodes:         "Raise spec.compute.replicas, or lower spec.cluster.replication.",
	meta.ShrinkFailed:        "kubectl -n NAMESPACE logs job/restate-ctl has the output, if a command has failed.",
	meta.ShrinkRefused:       "Revert spec.compute.replicas, or add what the message asks for. No node was stopped.",
	meta.DataLost:            "Restore the volumes of RestateCluster CLUSTER, or start it anew as its status says.",

	meta.ReplacingNode:     followRestate,
	meta.ReplacementFailed: "The operator tries again. kubectl -n NAMESPACE logs job/restate-ctl has a command's output.",
	meta.ReplacementRefused: "Do what the message says. " +
		"kubectl restate replace-node CLUSTER NODE asks for a replacement, and --cancel takes a request back.",
	meta.QuorumLost:  "Bring back the volumes that the message names, or restore a backup, as docs/disasters.md explains.",
	meta.ZoneUnknown: "Label the Kubernetes nodes with topology.kubernetes.io/zone, or remove spec.cluster.zones.",

	meta.BackupPending:     "kubectl restate why restatecluster/CLUSTER says what keeps the cluster from being whole.",
	meta.BackupRefused:     "Correct the spec of OBJECT as the message says, or delete it. No node was stopped.",
	meta.BackingUp:         "Wait. Stopped nodes start again within maxDowntime. kubectl get rsb shows the phase.",
	meta.SnapshotsNotReady: "Wait for the storage. kubectl describe volumesnapshotcontents shows what its driver says.",
	meta.BackupFailed: "It is not tried again. " +
		"Correct the cause, and take a new one with kubectl restate backup restatecluster/CLUSTER.",
	meta.ScheduleRefused:   "Correct spec.backups of OBJECT. The nodes run meanwhile, and no backup is taken.",
	meta.BackupNotFound:    "Apply RestateBackup BACKUP, or set spec.restore.from to one that kubectl get rsb lists.",
	meta.RestoreRefused:    "Do what the message says. docs/backups.md explains a restore. No volume was changed.",
	meta.CheckingIsolation: "kubectl -n NAMESPACE describe jobs shows the check. No node starts until it passes.",
	meta.NotIsolated:       "Run the drill where the network plugin enforces NetworkPolicies. No node starts until then.",
	meta.Restoring:         "Do what the message says. kubectl -n NAMESPACE describe pvc shows how the volumes are.",

	meta.HashCollision:             "The version gets another name within seconds. Ask again then.",
	meta.ClusterNotFound:           "Apply RestateCluster CLUSTER, or correct its name in the spec of OBJECT.",
	meta.ClusterNotReady:           "kubectl restate why restatecluster/CLUSTER",
	meta.ReplicaSetNoStatus:        "Check that Kubernetes' controller manager runs.",
	meta.ReplicaSetScaling:         "kubectl -n NAMESPACE describe replicasets -l restate.dev/owned-by=NAME shows why.",
	meta.ReplicaSetPodNotReady:     followVersion,
	meta.ReplicaSetPodNotAvailable: "Wait for spec.minReadySeconds to pass.",
	meta.ConfigurationNotReady:     followKnative,
	meta.RouteNotReady:             followKnative,
	meta.NoReplicas:                "Set spec.replicas to 1 or more. A version is registered only once it has a pod.",
	meta.ProgressDeadlineExceeded:  "Do what the message says, or revert the commit. It goes on once its pods are ready.",
	meta.AdminCallFailed: "Check that Restate runs, and that a NetworkPolicy admits the operator to its admin port. " +
		"No version is removed meanwhile.",
	meta.AdminCallRejected:    "Correct the cause that the message names. Restate's log has the details.",
	meta.AdminURLNotAllowed:   "Change spec.restate.register, or have the operator's flags allow that address.",
	meta.RegistrationRefused:  "Commit what the message asks for, or revert. Restate routes as before meanwhile.",
	meta.NotLatest:            "Check that all admin nodes of that Restate are alive. They agree within seconds then.",
	meta.ForeignDeployment:    "Talk to whoever runs the deployment that the message names. docs/teams.md says more.",
	meta.RollbackBlocked:      "Roll out a new version without the service that the other RestateDeployment now has.",
	meta.InvalidRestateConfig: "Correct that field in Git, or revert. kubectl restate render checks a manifest.",
	meta.InvalidURL:           "Correct spec.restate of OBJECT, or its RestateCloudEnvironment if it has one.",
	meta.ConfigNotFound:       "Create that ConfigMap or Secret in namespace NAMESPACE. The rollout then starts.",

	meta.ServiceClaimed:       "Rename your service, or agree on a handover. Restate routes as before meanwhile.",
	meta.ServiceMissing:       "Make spec.services of OBJECT agree with the code. Restate routes as before meanwhile.",
	meta.HandlerMissing:       "Keep the handler, or change its subscription. Restate routes as before meanwhile.",
	meta.SettingsRefused:      commitSpec,
	meta.SubscriptionRefused:  commitSpec,
	meta.KafkaClusterNotFound: "kubectl restate status lists the Kafka clusters of each RestateCluster.",
	meta.KafkaNotConfigured:   "Do what the message says. Restate keeps the Kafka clusters that it has meanwhile.",
	meta.LimitsNotApplied:     "Do what the message says. Restate keeps the rules that it has meanwhile.",

	meta.GateRunning:      "kubectl -n NAMESPACE get jobs -l restate.dev/owned-by=NAME lists the gate's Job.",
	meta.AwaitingApproval: "kubectl restate approve OBJECT, or commit the version's name.",
	meta.GateFailed:       "Commit a fix, or run kubectl restate retry OBJECT if the fault was the gate's.",
	meta.Analyzing:        "It is ready once it has passed. kubectl restate promote or abort OBJECT decides now.",
	meta.Aborted:          "kubectl restate invocations OBJECT shows what is still on the aborted version.",
	meta.RolledBack:       "Commit a fix, or revert. kubectl restate move rescues what is stuck on it.",

	meta.CloudEnvironmentNotFound: "Apply that RestateCloudEnvironment, or correct spec.restate.register.cloud.",
	meta.NamespaceNotAllowed:      "Ask the owner of that Restate to admit namespace NAMESPACE, as the message says.",
	meta.SecretKeyNotFound:        "Add that key to the Secret, or correct spec.authentication.secret.key.",
	meta.InvalidBearerToken:       "Put the API key, and nothing else, under that key of the Secret.",
	meta.TunnelNotAvailable:       "Describe Deployment tunnel-NAME and its pods, in the operator's namespace.",

	meta.TargetNotFound: "Apply the CRD that the message names. The controller starts within seconds.",
	meta.TargetTaken:    "Delete one of the two RemoteOperators.",
	meta.ReconcileError: "Read the log of the RemoteOperator's server, or change the object if a rule denies it.",
	meta.GateShut:       "Compare the object with spec.preReconcile of its RemoteOperator.",
	meta.HandlerRunning: "Restate's UI shows the invocation, and why it is retried if it is.",
	meta.HandlerFailed:  "Change the object, or run kubectl restate reconcile OBJECT to call the handler again.",
}
