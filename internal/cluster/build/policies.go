package build

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
	"github.com/restate-gitops/restate-operator/internal/kube/pods"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

type (
	peer       = networkingv1.NetworkPolicyPeer
	egressRule = networkingv1.NetworkPolicyEgressRule
)

// NetworkPolicies returns the policies that the cluster needs, and those that must not exist.
func (b Builder) NetworkPolicies() (wanted, unwanted []*networkingv1.NetworkPolicy) {
	if b.Settings.WithoutNetworkPolicies {
		return nil, nil
	}
	security := b.Cluster.Spec.Security
	var allEgress []egressRule
	add := func(needed bool, policy *networkingv1.NetworkPolicy) {
		if needed && !security.DisableNetworkPolicies {
			wanted, allEgress = append(wanted, policy), append(allEgress, policy.Spec.Egress...)
		} else {
			unwanted = append(unwanted, policy)
		}
	}
	self := []peer{podsIn(b.Cluster.Name, b.selector())}
	isDrill := b.Cluster.Spec.IsDrill()
	nodePeers := security.NetworkPeers.Node
	if nodePeers == nil {
		nodePeers = security.NetworkPeers.Metrics
	}

	add(true, b.denyAll())
	add(true, b.egress("allow-egress-to-dns", dnsEgress()...))
	add(false, b.egress("allow-egress-to-kube-dns"))
	add(!isDrill, b.egress("allow-restate-egress-to-public-internet",
		egressRule{To: publicInternet(security.StrictPublicEgress)}))
	add(b.mayUseAWSIdentity(), b.egress("allow-restate-egress-to-aws-pod-identity",
		egressRule{To: []peer{block("169.254.170.23/32"), block("fd00:ec2::23/128")}, Ports: pods.TCP(80)}))
	// GKE serves its metadata at the first address with Dataplane V2, and at the second without.
	add(b.mayUseGoogleIdentity() && !isDrill, b.egress("allow-restate-egress-to-gcp-metadata",
		egressRule{To: []peer{block("169.254.169.254/32")}, Ports: pods.TCP(80, 8080)},
		egressRule{To: []peer{block("169.254.169.252/32")}, Ports: pods.TCP(987, 988)}))
	add(true, b.egress("allow-restate-egress", slices.Concat(b.userEgress(),
		[]egressRule{{To: self, Ports: pods.TCP(v1.NodePort)}}, b.serviceEgress())...))
	add(b.isMultiNode() || b.hasCloudIdentity(), b.jobEgress(allEgress))
	add(len(b.Cluster.Spec.KafkaClusters) > 0 && !isDrill, b.egress("allow-restate-egress-to-kafka", b.kafkaEgress()...))
	ofTarget, ofProbe := b.isolationPolicies()
	add(isDrill, ofTarget)
	add(isDrill, ofProbe)
	add(true, b.ingress("allow-ingress-access", v1.IngressPort, security.NetworkPeers.Ingress, nil))
	add(true, b.ingress("allow-admin-access", v1.AdminPort, security.NetworkPeers.Admin,
		b.operatorIf(b.allowsOperator())))
	add(true, b.ingress("allow-metrics-access", v1.NodePort, nodePeers, slices.Concat(self, b.nodePortPeers())))
	return wanted, unwanted
}

// AdmitsOperator is false if the cluster's own NetworkPolicies keep the operator from the admin port.
func (b Builder) AdmitsOperator() bool {
	security := b.Cluster.Spec.Security
	return b.allowsOperator() || security.DisableNetworkPolicies || security.NetworkPeers.Admin != nil
}

func (b Builder) denyAll() *networkingv1.NetworkPolicy {
	policy := b.policy("deny-all", networkingv1.PolicyTypeEgress, networkingv1.PolicyTypeIngress)
	if b.Cluster.Spec.IsDrill() {
		// The garbage collector would take it at once, and the nodes could call the services while they stop.
		policy.OwnerReferences, policy.Annotations = nil, inherit.Merge(policy.Annotations, KeepAnnotations)
	}
	return policy
}

// CheckPoliciesAreManaged stalls a spec that limits or opens access while nothing would enforce that. The rest of the
// spec still applies.
func (b Builder) CheckPoliciesAreManaged() result.Result {
	security := b.Cluster.Spec.Security
	peers := security.NetworkPeers
	hasPeers := peers.Ingress != nil || peers.Admin != nil || peers.Node != nil || peers.Metrics != nil
	hasRules := hasPeers || len(security.NetworkEgressRules) > 0 || !b.allowsOperator()
	if !hasRules || !b.Settings.WithoutNetworkPolicies || security.DisableNetworkPolicies {
		return result.Result{}
	}
	return result.Stall(meta.NetworkPoliciesDisabled,
		"networkPeers, networkEgressRules and allowOperatorAccessToAdmin in spec.security have no effect, because the "+
			"operator runs with --manage-network-policies=false. "+
			"Remove them, set spec.security.disableNetworkPolicies, or turn the flag on")
}

// dnsEgress allows port 53 at any address. The resolver can be a pod with any labels, a link-local address, or a
// ClusterIP that the host serves, which no selector finds. OpenShift's pods listen on 5353.
func dnsEgress() []egressRule {
	ports := func(number int32) []networkingv1.NetworkPolicyPort {
		udp := networkingv1.NetworkPolicyPort{Protocol: new(corev1.ProtocolUDP), Port: new(intstr.FromInt32(number))}
		return append([]networkingv1.NetworkPolicyPort{udp}, pods.TCP(number)...)
	}
	return []egressRule{{Ports: ports(53)}, {To: []peer{podsIn("openshift-dns", nil)}, Ports: ports(5353)}}
}

// mayUseAWSIdentity also holds for a bucket without credentials, because Terraform may have bound a role. Opening
// the agent is harmless, since it answers no request that lacks the pod's own token.
func (b Builder) mayUseAWSIdentity() bool {
	store := cmp.Or(b.Cluster.Spec.Cluster.Snapshots, &v1.Snapshots{})
	return b.Cluster.Spec.Security.AWSPodIdentityAssociationRoleARN != "" ||
		(strings.HasPrefix(b.snapshotDestination(), "s3://") && store.CredentialsSecret == "")
}

// mayUseGoogleIdentity also holds for a binding that was made elsewhere. That can name the Kubernetes ServiceAccount
// itself, and then has no annotation. The metadata server stays closed to nodes that bring a key of their own.
func (b Builder) mayUseGoogleIdentity() bool {
	hasKey := b.setsVariableWithPrefix("GOOGLE_SERVICE_ACCOUNT") ||
		b.setsVariableWithPrefix("GOOGLE_APPLICATION_CREDENTIALS")
	return b.Cluster.Spec.Security.ServiceAccountAnnotations[GoogleAccountAnnotation] != "" ||
		(strings.HasPrefix(b.snapshotDestination(), "gs://") && !hasKey)
}

// serviceEgress lets the nodes call the pods that are labelled for them. The versions that a restored cluster's
// invocations are pinned to have the label of its original.
func (b Builder) serviceEgress() (rules []egressRule) {
	if b.Cluster.Spec.IsDrill() {
		return nil
	}
	for _, cluster := range slices.Compact([]string{b.Cluster.Name, cmp.Or(b.Original, b.Cluster.Name)}) {
		labelled := &metav1.LabelSelector{MatchLabels: map[string]string{meta.AllowLabelPrefix + cluster: "true"}}
		rules = append(rules, egressRule{To: []peer{{NamespaceSelector: &metav1.LabelSelector{}, PodSelector: labelled}}})
	}
	return rules
}

func (b Builder) hasCloudIdentity() bool {
	security := b.Cluster.Spec.Security
	return security.AWSPodIdentityAssociationRoleARN != "" || b.GoogleAccount() != "" || security.AzureWorkloadIdentity
}

// jobEgress lets the Jobs reach what the nodes may. So a default-deny policy does not cut them off, and a canary
// tries the path that the nodes will take.
func (b Builder) jobEgress(rules []egressRule) *networkingv1.NetworkPolicy {
	policy := b.egress("allow-job-egress", rules...)
	policy.Spec.PodSelector = metav1.LabelSelector{
		MatchLabels: map[string]string{meta.InstanceLabel: b.Cluster.Name},
		MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: meta.NameLabel, Operator: metav1.LabelSelectorOpIn, Values: egressJobNames},
		},
	}
	return policy
}

// nodePortPeers returns the operator and the restatectl Job, which need the node port to survey, provision, roll and
// shrink a cluster. If the spec denies the operator the admin port, it is denied this one too, unless it must
// provision.
func (b Builder) nodePortPeers() []peer {
	peers := b.operatorIf(b.Cluster.Spec.Cluster.Provisions() || b.allowsOperator())
	if b.isMultiNode() {
		peers = append(peers, podsIn(b.Cluster.Name, b.jobLabels(ControlName)))
	}
	return append(peers, b.Settings.Scraper.peers()...)
}

func (b Builder) policy(name string, types ...networkingv1.PolicyType) *networkingv1.NetworkPolicy {
	return &networkingv1.NetworkPolicy{ObjectMeta: b.metadata(name), Spec: networkingv1.NetworkPolicySpec{
		PodSelector: metav1.LabelSelector{MatchLabels: b.selector()}, PolicyTypes: types,
	}}
}

func (b Builder) egress(name string, rules ...egressRule) *networkingv1.NetworkPolicy {
	policy := b.policy(name, networkingv1.PolicyTypeEgress)
	policy.Spec.Egress = rules
	return policy
}

// ingress admits the user's peers and ours to a port. If the user's list is empty but not nil, it admits everybody.
// Ours are then left out, because adding them would narrow the rule to only ours.
func (b Builder) ingress(name string, port int32, users, ours []peer) *networkingv1.NetworkPolicy {
	policy := b.policy(name, networkingv1.PolicyTypeIngress)
	switch from := slices.Concat(users, ours); {
	case users != nil && len(users) == 0:
		policy.Spec.Ingress = []networkingv1.NetworkPolicyIngressRule{{Ports: pods.TCP(port)}}
	case len(from) > 0:
		policy.Spec.Ingress = []networkingv1.NetworkPolicyIngressRule{{From: from, Ports: pods.TCP(port)}}
	}
	return policy
}

func (b Builder) userEgress() []egressRule {
	var rules []egressRule
	for _, rule := range b.Cluster.Spec.Security.NetworkEgressRules {
		rules = append(rules, egressRule(rule))
	}
	return rules
}

func (b Builder) operatorIf(admitted bool) []peer {
	if !admitted || len(b.Settings.OperatorLabels) == 0 {
		return nil
	}
	return []peer{podsIn(b.Settings.OperatorNamespace, b.Settings.OperatorLabels)}
}

func publicInternet(strict bool) []peer {
	upperHalf := block("128.0.0.0/1", "192.168.0.0/16", "172.16.0.0/12", "169.254.0.0/16")
	if strict {
		return []peer{block("0.0.0.0/1", "10.0.0.0/8", "100.64.0.0/10"), upperHalf, block("2000::/3")}
	}
	return []peer{block("0.0.0.0/1", "10.0.0.0/8"), upperHalf}
}

func podsIn(namespace string, labels map[string]string) peer {
	return peer{
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
		PodSelector:       &metav1.LabelSelector{MatchLabels: labels},
	}
}

func block(cidr string, except ...string) peer {
	return peer{IPBlock: &networkingv1.IPBlock{CIDR: cidr, Except: except}}
}
