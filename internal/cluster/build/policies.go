package build

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/kube/pods"
)

type (
	peer       = networkingv1.NetworkPolicyPeer
	egressRule = networkingv1.NetworkPolicyEgressRule
)

// NetworkPolicies returns the policies that the cluster needs, and those that must not exist.
func (b Builder) NetworkPolicies() (wanted, unwanted []*networkingv1.NetworkPolicy) {
	security := b.Cluster.Spec.Security
	add := func(needed bool, policy *networkingv1.NetworkPolicy) {
		if needed && !security.DisableNetworkPolicies {
			wanted = append(wanted, policy)
		} else {
			unwanted = append(unwanted, policy)
		}
	}
	self := []peer{podsIn(b.Cluster.Name, b.selector())}
	clusterDNS := podsIn(metav1.NamespaceSystem, map[string]string{"k8s-app": "kube-dns"})
	nodeLocalDNS := block("169.254.20.10/32")
	udp := networkingv1.NetworkPolicyPort{Protocol: new(corev1.ProtocolUDP), Port: new(intstr.FromInt32(53))}
	dnsPorts := append([]networkingv1.NetworkPolicyPort{udp}, pods.TCP(53)...)
	allowLabel := map[string]string{meta.AllowLabelPrefix + b.Cluster.Name: "true"}
	labelledPods := peer{
		NamespaceSelector: &metav1.LabelSelector{},
		PodSelector:       &metav1.LabelSelector{MatchLabels: allowLabel},
	}
	nodePeers := security.NetworkPeers.Node
	if nodePeers == nil {
		nodePeers = security.NetworkPeers.Metrics
	}

	add(true, b.policy("deny-all", networkingv1.PolicyTypeEgress, networkingv1.PolicyTypeIngress))
	add(true, b.egress("allow-egress-to-dns", egressRule{To: []peer{clusterDNS, nodeLocalDNS}, Ports: dnsPorts}))
	add(false, b.egress("allow-egress-to-kube-dns"))
	add(true, b.egress("allow-restate-egress-to-public-internet",
		egressRule{To: publicInternet(security.StrictPublicEgress)}))
	add(security.AWSPodIdentityAssociationRoleARN != "", b.egress("allow-restate-egress-to-aws-pod-identity",
		egressRule{To: []peer{block("169.254.170.23/32")}, Ports: pods.TCP(80)}))
	// GKE serves its metadata at the first address with Dataplane V2, and at the second without.
	add(b.GoogleAccount() != "", b.egress("allow-restate-egress-to-gcp-metadata",
		egressRule{To: []peer{block("169.254.169.254/32")}, Ports: pods.TCP(80, 8080)},
		egressRule{To: []peer{block("169.254.169.252/32")}, Ports: pods.TCP(987, 988)}))
	add(true, b.egress("allow-restate-egress", append(b.userEgress(),
		egressRule{To: self, Ports: pods.TCP(v1.NodePort)},
		egressRule{To: []peer{labelledPods}})...))
	add(true, b.ingress("allow-ingress-access", v1.IngressPort, security.NetworkPeers.Ingress, nil))
	add(true, b.ingress("allow-admin-access", v1.AdminPort, security.NetworkPeers.Admin,
		b.operatorIf(b.allowsOperator())))
	add(true, b.ingress("allow-metrics-access", v1.NodePort, nodePeers, slices.Concat(self, b.nodePortPeers())))
	return wanted, unwanted
}

// nodePortPeers returns the operator and the restatectl Job, which need the node port to survey, provision, roll and
// shrink a cluster. If the spec denies the operator the admin port, it is denied this one too, unless it must
// provision.
func (b Builder) nodePortPeers() []peer {
	peers := b.operatorIf(b.Cluster.Spec.Cluster.Provisions() || b.allowsOperator())
	if b.isMultiNode() {
		peers = append(peers, podsIn(b.Cluster.Name, b.controlLabels()))
	}
	return peers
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
