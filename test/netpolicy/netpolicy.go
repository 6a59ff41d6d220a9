// Package netpolicy says what NetworkPolicies allow. The bed enforces that, and table tests ask it directly.
package netpolicy

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// Endpoint is one end of a connection. One without a namespace is no pod, and only an ipBlock selects it.
type Endpoint struct {
	Address         netip.Addr
	Namespace       string
	NamespaceLabels labels.Set
	Labels          labels.Set
	// Ports give a meaning to the port names in a policy.
	Ports []corev1.ContainerPort
}

// Pod returns the endpoint of a pod whose namespace has no label but its name.
func Pod(namespace string, podLabels map[string]string) Endpoint {
	return Endpoint{Namespace: namespace, NamespaceLabels: labels.Set{corev1.LabelMetadataName: namespace}, Labels: podLabels}
}

// Host returns the endpoint of an address that no pod has.
func Host(address string) Endpoint { return Endpoint{Address: netip.MustParseAddr(address)} }

// Port is a destination port.
type Port struct {
	Protocol corev1.Protocol
	Number   int32
}

// TCP returns a TCP port.
func TCP(number int32) Port { return Port{Protocol: corev1.ProtocolTCP, Number: number} }

// UDP returns a UDP port.
func UDP(number int32) Port { return Port{Protocol: corev1.ProtocolUDP, Number: number} }

// Ports is what one side of a connection allows.
type Ports struct {
	All    bool
	ranges []portRange
}

type portRange struct {
	first Port
	last  int32
}

// Has reports whether a port is allowed.
func (p Ports) Has(port Port) bool {
	return p.All || slices.ContainsFunc(p.ranges, func(r portRange) bool {
		return r.first.Protocol == port.Protocol && r.first.Number <= port.Number && port.Number <= r.last
	})
}

// Named returns the ports that the rules name. Of a range, it returns the first.
func (p Ports) Named() []Port {
	var ports []Port
	for _, r := range p.ranges {
		ports = append(ports, r.first)
	}
	return ports
}

// Policies are the NetworkPolicies of a cluster, by namespace.
type Policies map[string][]policy

type policy struct {
	pods labels.Selector
	// rules has an entry for each direction in which the policy isolates its pods.
	rules map[networkingv1.PolicyType][]rule
}

type rule struct {
	peers []peer
	ports []networkingv1.NetworkPolicyPort
}

type peer func(Endpoint) bool

// Add adds a policy that the API server would accept.
func (all Policies) Add(object *networkingv1.NetworkPolicy) {
	spec := object.Spec
	added := policy{pods: selector(&spec.PodSelector), rules: map[networkingv1.PolicyType][]rule{}}
	var ingress, egress []rule
	for _, r := range spec.Ingress {
		ingress = append(ingress, rule{peers: peersOf(object.Namespace, r.From), ports: r.Ports})
	}
	for _, r := range spec.Egress {
		egress = append(egress, rule{peers: peersOf(object.Namespace, r.To), ports: r.Ports})
	}
	if slices.Contains(spec.PolicyTypes, networkingv1.PolicyTypeIngress) {
		added.rules[networkingv1.PolicyTypeIngress] = ingress
	}
	if slices.Contains(spec.PolicyTypes, networkingv1.PolicyTypeEgress) {
		added.rules[networkingv1.PolicyTypeEgress] = egress
	}
	all[object.Namespace] = append(all[object.Namespace], added)
}

// Allows reports whether both ends allow a connection.
func (all Policies) Allows(from, to Endpoint, port Port) bool {
	return all.Egress(from, to).Has(port) && all.Ingress(from, to).Has(port)
}

// Egress returns the ports that the source's policies allow.
func (all Policies) Egress(from, to Endpoint) Ports {
	return all.allowed(networkingv1.PolicyTypeEgress, from, to, to.Ports)
}

// Ingress returns the ports that the destination's policies allow.
func (all Policies) Ingress(from, to Endpoint) Ports {
	return all.allowed(networkingv1.PolicyTypeIngress, to, from, to.Ports)
}

func (all Policies) allowed(direction networkingv1.PolicyType, pod, other Endpoint, declared []corev1.ContainerPort) Ports {
	var ports Ports
	isolated := false
	for _, p := range all[pod.Namespace] {
		rules, isolates := p.rules[direction]
		if !isolates || !p.pods.Matches(pod.Labels) {
			continue
		}
		isolated = true
		for _, r := range rules {
			if len(r.peers) > 0 && !slices.ContainsFunc(r.peers, func(selects peer) bool { return selects(other) }) {
				continue
			}
			ports.All = ports.All || len(r.ports) == 0
			for _, port := range r.ports {
				ports.ranges = append(ports.ranges, rangeOf(port, declared))
			}
		}
	}
	ports.All = ports.All || !isolated
	return ports
}

func rangeOf(port networkingv1.NetworkPolicyPort, declared []corev1.ContainerPort) portRange {
	protocol := ptr.Deref(port.Protocol, corev1.ProtocolTCP)
	if port.Port == nil {
		return portRange{first: Port{Protocol: protocol, Number: 1}, last: 65535}
	}
	first := Number(*port.Port, declared)
	return portRange{first: Port{Protocol: protocol, Number: first}, last: cmp.Or(ptr.Deref(port.EndPort, 0), first)}
}

// Number returns the number of a port that may be given by name, or 0 if no container declares that name.
func Number(port intstr.IntOrString, declared []corev1.ContainerPort) int32 {
	for _, candidate := range declared {
		if port.Type == intstr.String && candidate.Name == port.StrVal {
			return candidate.ContainerPort
		}
	}
	return port.IntVal
}

func peersOf(namespace string, listed []networkingv1.NetworkPolicyPeer) []peer {
	var peers []peer
	for _, entry := range listed {
		if entry.IPBlock != nil {
			peers = append(peers, blockPeer(entry.IPBlock))
			continue
		}
		own := &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}}
		namespaces := selector(cmp.Or(entry.NamespaceSelector, own))
		pods := selector(cmp.Or(entry.PodSelector, &metav1.LabelSelector{}))
		peers = append(peers, func(e Endpoint) bool {
			return e.Namespace != "" && namespaces.Matches(e.NamespaceLabels) && pods.Matches(e.Labels)
		})
	}
	return peers
}

func blockPeer(block *networkingv1.IPBlock) peer {
	within := netip.MustParsePrefix(block.CIDR)
	var except []netip.Prefix
	for _, cidr := range block.Except {
		except = append(except, netip.MustParsePrefix(cidr))
	}
	return func(e Endpoint) bool {
		return within.Contains(e.Address) && !slices.ContainsFunc(except, func(p netip.Prefix) bool { return p.Contains(e.Address) })
	}
}

func selector(of *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(of)
	if err != nil {
		panic(err)
	}
	return parsed
}
