// Package build builds the children of a RestateCluster. It needs no cluster.
//
// Any difference in the pod template, even in the order of a list, restarts every Restate node.
package build

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
	"github.com/restate-gitops/restate-operator/internal/kube/pods"
)

// DefaultCanaryImage is in pod templates. Changing it restarts pods when the operator is upgraded.
const DefaultCanaryImage = "alpine:3.21"

// Settings are the operator's flags that shape a cluster's children.
type Settings struct {
	Scraper           Scraper
	OperatorNamespace string
	// OperatorLabels select the operator's pods. Without them no NetworkPolicy admits the operator.
	OperatorLabels map[string]string
	CanaryImage    string
	// EKSCluster turns on AWS Pod Identity.
	EKSCluster          string
	GCPWorkloadIdentity bool
	// GCPPool is the GKE cluster's workload identity pool. It defaults to that of each service account's project.
	GCPPool string
	Azure   AzureSettings
	// AzureCanaryImage may be empty.
	AzureCanaryImage      string
	DefaultDeletionPolicy v1.DeletionPolicy
	// The operator neither reads nor writes a kind that one of these names.
	WithoutNetworkPolicies, WithoutSecretProviderClasses bool
}

// Builder builds the children of one cluster.
type Builder struct {
	Cluster  *v1.RestateCluster
	Settings Settings
	// TrustedCAContent, if set, is a digest of the trusted certificates themselves.
	TrustedCAContent string
	// AzureClientID is the id that Azure has given the cluster's identity, once that is known.
	AzureClientID string
	// LiveNodes is the replica count of the existing StatefulSet. During a shrink it is above the spec's.
	LiveNodes int32
	// HasLeavingNodes is true until a shrink has deleted its last volume, which happens after the pod has stopped.
	HasLeavingNodes bool
	// Original names the RestateCluster whose backup this one was restored from, if any.
	Original string
	// HoldsEvictions is true while the cluster could not do without another node. It can still do without a pod that is
	// not ready if SparesUnreadyPod is true.
	HoldsEvictions, SparesUnreadyPod bool
}

// KeepAnnotations are for the children that have no owner. Argo CD mistakes one for its own if it has inherited a
// custom tracking label. These keep it from deleting that child, and from counting it as out of sync.
var KeepAnnotations = map[string]string{
	"argocd.argoproj.io/sync-options":    "Prune=false,Delete=false",
	"argocd.argoproj.io/compare-options": "IgnoreExtraneous",
}

// DeletionPolicy says what deleting the cluster does to its volumes.
func (b Builder) DeletionPolicy() v1.DeletionPolicy {
	return cmp.Or(b.Cluster.Spec.Storage.DeletionPolicy, b.Settings.DefaultDeletionPolicy)
}

// Basics returns the children that every cluster has, and that nothing waits for.
func (b Builder) Basics() []kube.Object {
	return []kube.Object{b.ServiceAccount(), b.ConfigMap(), b.Service(), b.DisruptionBudget()}
}

// PossibleChildren returns each child that some spec could give the cluster, except for its namespace and its
// earlier ConfigMaps.
func (b Builder) PossibleChildren() []kube.Object {
	children := append(b.Basics(), b.HeadlessService(), b.StatefulSet(),
		b.AWSCanary(), b.GCPCanary(), b.AzureCanary(), b.Control(nil), b.IsolationTarget(), b.IsolationProbe(""))
	for _, child := range b.AzureChildren() {
		children = append(children, child)
	}
	wanted, unwanted := b.NetworkPolicies()
	for _, policy := range append(wanted, unwanted...) {
		children = append(children, policy)
	}
	for _, optional := range []func() (*unstructured.Unstructured, bool){
		b.SecretProviderClass, b.PodIdentityAssociation, b.SecurityGroupPolicy, b.IAMPolicyMember,
	} {
		child, _ := optional()
		children = append(children, child)
	}
	return children
}

func (b Builder) selector() map[string]string { return v1.SelectorLabels(b.Cluster.Name) }

func (b Builder) metadata(name string, annotations ...map[string]string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: name, Namespace: b.Cluster.Name,
		Labels:          inherit.From(b.Cluster.Labels, b.selector()),
		Annotations:     inherit.From(b.Cluster.Annotations, annotations...),
		OwnerReferences: []metav1.OwnerReference{kube.OwnerReference(b.Cluster, true)},
	}
}

// Namespace returns the cluster's namespace. It has no owner, because the garbage collector would delete every
// volume along with it. It has no instance label, because Argo CD would claim the namespace by it, and prune it.
func (b Builder) Namespace() *corev1.Namespace {
	labels := map[string]string{meta.NameLabel: v1.ChildName, meta.ClusterLabel: b.Cluster.Name}
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name:        b.Cluster.Name,
		Labels:      inherit.From(b.Cluster.Labels, labels),
		Annotations: inherit.From(b.Cluster.Annotations, KeepAnnotations),
	}}
}

// ConfigMap is named by its content, so that a change of config changes the pod template.
func (b Builder) ConfigMap() *corev1.ConfigMap {
	sum := sha256.Sum256([]byte(b.Cluster.Spec.Config))
	return &corev1.ConfigMap{
		ObjectMeta: b.metadata(fmt.Sprintf("%s%x", ConfigMapPrefix, binary.LittleEndian.Uint32(sum[:4]))),
		Data:       map[string]string{"config.toml": b.Cluster.Spec.Config},
	}
}

// ConfigMapPrefix starts the name of each of a cluster's ConfigMaps.
const ConfigMapPrefix = "restate-config-"

// ServiceAccount returns the account of the cluster's pods.
func (b Builder) ServiceAccount() *corev1.ServiceAccount {
	annotations := b.Cluster.Spec.Security.ServiceAccountAnnotations
	if b.AzureClientID != "" {
		annotations = inherit.Merge(annotations, map[string]string{azureAccountAnnotation: b.AzureClientID})
	}
	return &corev1.ServiceAccount{ObjectMeta: b.metadata(v1.ChildName, annotations)}
}

var ports = []corev1.ContainerPort{
	{Name: "ingress", ContainerPort: v1.IngressPort},
	{Name: "admin", ContainerPort: v1.AdminPort},
	{Name: "metrics", ContainerPort: v1.NodePort},
}

// Service returns the Service in front of the ready nodes.
func (b Builder) Service() *corev1.Service {
	service := &corev1.Service{
		ObjectMeta: b.metadata(v1.ChildName, b.Cluster.Spec.Security.ServiceAnnotations),
		Spec:       corev1.ServiceSpec{Selector: b.selector()},
	}
	for _, port := range ports {
		servicePort := corev1.ServicePort{Name: port.Name, Port: port.ContainerPort, AppProtocol: new(pods.H2C)}
		service.Spec.Ports = append(service.Spec.Ports, servicePort)
	}
	return service
}

// HeadlessService gives each node a DNS name even before it is ready, because nodes only become ready after they
// have reached each other.
func (b Builder) HeadlessService() *corev1.Service {
	return &corev1.Service{ObjectMeta: b.metadata(v1.HeadlessServiceName), Spec: corev1.ServiceSpec{
		Selector: b.selector(), ClusterIP: corev1.ClusterIPNone, PublishNotReadyAddresses: true,
		Ports: []corev1.ServicePort{{Name: "node", Port: v1.NodePort, AppProtocol: new(pods.H2C)}},
	}}
}

// DisruptionBudget lets one node be evicted at a time, or none while evictions are held.
func (b Builder) DisruptionBudget() *policyv1.PodDisruptionBudget {
	budget := pods.DisruptionBudget(b.metadata(v1.ChildName), b.selector())
	if b.HoldsEvictions {
		budget.Spec.MaxUnavailable = new(intstr.FromInt32(0))
	}
	if b.SparesUnreadyPod {
		budget.Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
	}
	return budget
}

// HoldsEvictions reports whether a budget allows none. It may be nil.
func HoldsEvictions(budget *policyv1.PodDisruptionBudget) bool {
	return budget != nil && ptr.Equal(budget.Spec.MaxUnavailable, new(intstr.FromInt32(0)))
}
