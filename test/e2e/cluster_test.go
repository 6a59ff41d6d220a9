//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// counter returns a deployment in a namespace of its own, whose counter is state in the cluster.
func counter(c *Cluster) (s *Service, add func() string) {
	c.Helper()
	s = New(c.T).Service("counter")
	s.Restate = c.Restate
	s.Create(s.Image("greeter:1", "OBJECTS=Counter"))
	s.AwaitReady()
	return s, func() string {
		c.Helper()
		count, err := c.Restate.Call(c.Context(), "Counter/key/add", "")
		c.Must(err)
		return count
	}
}

func TestAPrunedClusterComesBackWithItsState(t *testing.T) {
	const provisioned = `spec: {cluster: {autoProvision: true}, config: "auto-provision = false"}`
	c := cluster(t)
	c.Create(provisioned)
	c.AwaitReady()
	_, add := counter(c)
	c.Equal("the count", add(), "1")

	namespace, claim := Get[corev1.Namespace](c.World, c.Name), Get[corev1.PersistentVolumeClaim](c.World, "storage-restate-0")
	c.Equal("the namespace's owners", len(namespace.OwnerReferences), 0)
	c.Equal("its labels", namespace.Labels, map[string]string{corev1.LabelMetadataName: c.Name, meta.NameLabel: "restate", meta.ClusterLabel: c.Name})
	for _, kept := range []client.Object{namespace, claim} {
		c.Equal("the sync options", kept.GetAnnotations()["argocd.argoproj.io/sync-options"], "Prune=false,Delete=false")
	}
	// Not even a policy that was set by hand takes the volumes along.
	c.Patch(c.Nodes(), `{"spec":{"persistentVolumeClaimRetentionPolicy":{"whenDeleted":"Delete"}}}`)
	Await(c.World, "restate", func(nodes *appsv1.StatefulSet) bool {
		return nodes.Spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted == "Retain" && nodes.Status.ObservedGeneration == nodes.Generation
	})

	c.Prune()
	c.AwaitEvent(meta.DataRetained, "kubectl delete namespace "+c.Name)
	c.Create(provisioned)
	c.AwaitReady()
	c.Equal("provisioned", c.Get().Status.Provisioned, true)
	c.Equal("the count after the return", add(), "2")
	c.Equal("provisionings", len(c.Notes(meta.Provisioned)), 1)
}

func TestThreeNodesAreProvisionedOnce(t *testing.T) {
	c := cluster(t)
	c.Create(`
spec:
  cluster: {autoProvision: true}
  compute: {replicas: 3}
  config: |
    auto-provision = false
    [metadata-client]
    addresses = ["http://restate-0.restate-cluster:5122", "http://restate-1.restate-cluster:5122", "http://restate-2.restate-cluster:5122"]`)
	c.AwaitReady()
	ids := map[string]bool{}
	for i := range 3 {
		var health struct {
			ID string `json:"node_id"`
		}
		c.Must(bed.FetchJSON(t.Context(), http.MethodGet, fmt.Sprintf("http://restate-%d.restate-cluster.%s.svc.cluster.local:5122/health", i, c.Name), "", &health))
		ids[strings.Split(health.ID, ":")[0]] = true
	}
	c.Equal("the node ids", ids, map[string]bool{"N1": true, "N2": true, "N3": true})

	// With both marks lost, the nodes still tell.
	c.Change(`metadata: {annotations: {restate.dev/reconcile: disabled}}`)
	Await(c.World, c.Name, func(r *v1.RestateCluster) bool { return r.Status.Reconciliation == meta.ReconciliationDisabled })
	c.Kubectl("", "annotate", "pvc", "--all", meta.ProvisionedAnnotation+"-")
	c.Kubectl("", "patch", "restatecluster", c.Name, "--subresource=status", "--type=merge", "-p", `{"status":{"provisioned":null}}`)
	c.Change(`metadata: {annotations: {restate.dev/reconcile: null}}`)
	Await(c.World, c.Name, func(r *v1.RestateCluster) bool { return r.Status.Provisioned })
	c.Equal("provisionings", len(c.Notes(meta.Provisioned)), 1)
}

func TestANamespaceFromGitIsNeverChangedOrDeleted(t *testing.T) {
	c := world(t).Cluster()
	namespace := Get[corev1.Namespace](c.World, c.Name)
	stranger := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Name: "deny-all"}}
	c.World.Create(stranger)
	c.Create(Unscheduled, `spec: {storage: {deletionPolicy: Delete}}`)
	c.Contains(c.Await(Failed, meta.ChildConflict), "NetworkPolicy "+c.Name+"/deny-all")
	c.Change(`spec: {security: {disableNetworkPolicies: true}}`)
	Await[corev1.PersistentVolumeClaim](c.World, "storage-restate-0", nil)
	c.Equal("the stranger's policy", Get[networkingv1.NetworkPolicy](c.World, "deny-all").ResourceVersion, stranger.ResourceVersion)

	c.Prune()
	AwaitGone[corev1.PersistentVolumeClaim](c.World, "storage-restate-0")
	c.Equal("the namespace", Get[corev1.Namespace](c.World, c.Name).ResourceVersion, namespace.ResourceVersion)
}

func TestToolKeysRestartNothingAndAConfigChangeRollsThePods(t *testing.T) {
	c := cluster(t)
	c.Create()
	c.AwaitReady()
	generation, pods := c.Nodes().Generation, c.Pods()
	c.Change(`
metadata:
  labels: {kustomize.toolkit.fluxcd.io/name: a, applyset.kubernetes.io/part-of: b, app.kubernetes.io/managed-by: Helm, helm.sh/chart: c, kapp.k14s.io/app: d}
  annotations:
    argocd.argoproj.io/sync-wave: "1"
    meta.helm.sh/release-name: e
    kubectl.kubernetes.io/last-applied-configuration: "{}"
    restate.dev/reconcile: enabled`)
	c.AwaitReconcile()
	c.Equal("the StatefulSet's generation", c.Nodes().Generation, generation)
	c.Equal("its labels", c.Nodes().Labels, v1.SelectorLabels(c.Name))
	c.Equal("the pods", c.Pods(), pods)

	c.Patch(c.Nodes(), `{"spec":{"revisionHistoryLimit":0}}`)
	c.Change(`spec: {config: "# é\n"}`)
	c.AwaitReady()
	c.Equal("whether Ready waited for the new pod", slices.Equal(c.Pods(), pods), false)
	c.Equal("the config", Get[corev1.ConfigMap](c.World, "restate-config-56f79fd0").Data["config.toml"], "# é\n")
	c.Eventually(func() error {
		c.AwaitReconcile()
		return Differ("whether the unused config is there", Exists[corev1.ConfigMap](c.World, "restate-config-42c4b0e3"), false)
	})
}

func TestChildrenThatAreEditedOrDeletedAreRepaired(t *testing.T) {
	c := cluster(t)
	c.Create(Unscheduled)
	c.Await(InProgress, meta.StatefulSetPodNotReady)
	c.Patch(Get[policyv1.PodDisruptionBudget](c.World, "restate"), `{"spec":{"maxUnavailable":5}}`)
	c.Delete(Get[networkingv1.NetworkPolicy](c.World, "deny-all"), metav1.DeletePropagationBackground)
	c.Patch(c.Nodes(), `{"metadata":{"ownerReferences":null}}`)
	Await(c.World, "restate", func(budget *policyv1.PodDisruptionBudget) bool { return budget.Spec.MaxUnavailable.IntVal == 1 })
	Await[networkingv1.NetworkPolicy](c.World, "deny-all", nil)
	Await(c.World, "restate", func(nodes *appsv1.StatefulSet) bool { return len(nodes.OwnerReferences) == 1 })

	c.Change(`spec: {security: {networkPeers: {ingress: []}}}`)
	Await(c.World, "allow-ingress-access", func(p *networkingv1.NetworkPolicy) bool {
		return len(p.Spec.Ingress) == 1 && p.Spec.Ingress[0].From == nil
	})
	c.Change(`spec: {security: {disableNetworkPolicies: true}}`)
	c.AwaitReconcile()
	c.Contains(c.Kubectl("", "get", "networkpolicies"), "No resources")
}

func TestVolumesGrowAroundRunningPods(t *testing.T) {
	c := cluster(t)
	c.Create(`spec: {compute: {image: idler, terminationGracePeriodSeconds: 0}}`)
	c.Await(InProgress, meta.StatefulSetPodNotReady)
	c.Patch(c.Nodes(), `{"spec":{"replicas":2,"updateStrategy":{"type":"OnDelete","rollingUpdate":null},
		"template":{"metadata":{"annotations":{"kubectl.kubernetes.io/restartedAt":"then"}}}}}`)
	Await(c.World, "restate-1", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
	before, pods := c.Nodes(), c.Pods()

	// A successor that is not valid must not cost the StatefulSet.
	c.Change(`spec: {storage: {storageRequestBytes: 2000000000}, compute: {dnsPolicy: Nonsense}}`)
	c.Await(Failed, meta.ChildRejected)
	c.Equal("the StatefulSet", c.Nodes().UID, before.UID)

	c.Change(`spec: {storage: {volumeAttributesClassName: fast}, compute: {dnsPolicy: null}}`)
	Await(c.World, "restate", func(nodes *appsv1.StatefulSet) bool { return nodes.UID != before.UID && nodes.Status.Replicas == 2 })
	Await(c.World, "restate-cluster", func(headless *corev1.Service) bool { return len(headless.Annotations) == 0 })
	c.AwaitReconcile()
	after := c.Nodes()
	c.Equal("the claim template", after.Spec.VolumeClaimTemplates[0].Spec.Resources.Requests.Storage().String(), "2G")
	c.Equal("the pod template", after.Spec.Template, before.Spec.Template)
	c.Equal("the update strategy", after.Spec.UpdateStrategy.Type, appsv1.OnDeleteStatefulSetStrategyType)
	c.Equal("the pods", c.Pods(), pods)
	for _, name := range []string{"storage-restate-0", "storage-restate-1"} {
		claim := Get[corev1.PersistentVolumeClaim](c.World, name)
		c.Equal("the size", claim.Spec.Resources.Requests.Storage().String(), "2G")
		c.Equal("the attributes", claim.Spec.VolumeAttributesClassName, new("fast"))
	}
}

func TestARefusedGrowthBlocksNothingAndCanBeReverted(t *testing.T) {
	c := cluster(t)
	c.Create(Unscheduled, `spec: {storage: {storageClassName: fixed}}`)
	Await(c.World, c.Name, func(r *v1.RestateCluster) bool { return r.Status.VolumeBytes > 0 })
	c.Change(`spec: {storage: {storageRequestBytes: 2000000000}, compute: {priorityClassName: high}}`)
	c.Contains(c.Await(Failed, meta.StorageChangeRefused), "storage-restate-0")
	c.Equal("the other change", c.Nodes().Spec.Template.Spec.PriorityClassName, "high")
	c.Change(`spec: {storage: {storageRequestBytes: 1000000000}, compute: {priorityClassName: null}}`)
	c.Await(InProgress, meta.StatefulSetPodNotReady)
}

func TestAnUnboundVolumeDoesNotBlockTheSpec(t *testing.T) {
	c := cluster(t)
	c.Create(`spec: {storage: {storageClassName: missing}}`)
	c.Contains(c.Await(InProgress, meta.PersistentVolumeClaimNotBound), "storage-restate-0")
	c.Change(Unscheduled)
	Await(c.World, "restate", func(nodes *appsv1.StatefulSet) bool { return len(nodes.Spec.Template.Spec.NodeSelector) == 1 })
}

func TestAClusterThatCannotWorkStallsAndKeepsItsChildren(t *testing.T) {
	c := cluster(t)
	c.Create(Unscheduled, `spec: {cluster: {autoProvision: true}}`)
	c.Contains(c.Await(Failed, meta.InvalidSpec), "auto-provision = false")
	c.Equal("whether it has a namespace", Exists[corev1.Namespace](c.World, c.Name), false)
	c.AwaitMetric(1, "restate_operator_reconciliation_errors_total", `instance="`+c.Name, `error="FinalizerError"`)
	c.Change(`spec: {config: "auto-provision = false"}`)
	c.Contains(c.Await(InProgress, meta.StatefulSetPodNotReady), "has no node to run on")
	generation := c.Nodes().Generation

	c.Change(`spec: {security: {azureWorkloadIdentity: true}, compute: {image: other}}`)
	c.Contains(c.Await(Failed, meta.FeatureNotEnabled), "--azure-wi")
	c.Change(`spec: {security: {azureWorkloadIdentity: null, restartOnTrustedCaChange: true, trustedCaCerts: [{secretName: ca, key: pem}]}}`)
	c.Contains(c.Await(Failed, meta.FeatureNotEnabled), "Secret")
	c.Equal("the StatefulSet's generation", c.Nodes().Generation, generation)
}

func TestRestrictedPodsPassPodSecurity(t *testing.T) {
	c := world(t).Cluster()
	c.Kubectl("", "label", "namespace", c.Name, "pod-security.kubernetes.io/enforce=restricted")
	c.Create(Unscheduled, `spec: {security: {restrictedPods: true, trustedCaCerts: [{secretName: ca, key: pem}]}}`)
	Await[corev1.Pod](c.World, "restate-0", nil)
}
