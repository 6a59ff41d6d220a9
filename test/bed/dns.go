//go:build linux

package bed

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/test/netpolicy"
)

// Resolver is an address at which the bed answers DNS queries. All give the same answers. They differ in what a
// NetworkPolicy finds behind the address, which imitates a platform.
type Resolver struct {
	Platform, Address string
	// Server and Port are where the platform's queries end up.
	Server netpolicy.Endpoint
	Port   int32
}

// Resolvers lists the resolvers. A pod uses the first, unless its dnsConfig names another.
var Resolvers = []Resolver{
	{"kube-dns", "10.96.0.10", netpolicy.Pod("kube-system", map[string]string{"k8s-app": "kube-dns"}), 53},
	{"NodeLocal DNSCache on GKE", "10.96.0.11", netpolicy.Pod("kube-system", map[string]string{"k8s-app": "node-local-dns"}), 53},
	{"a resolver on the node, as in EKS Auto Mode", "10.96.0.12", netpolicy.Host("10.96.0.12"), 53},
	{"OpenShift", "10.96.0.13", netpolicy.Pod("openshift-dns", map[string]string{"dns.operator.openshift.io/daemonset-dns": "default"}), 5353},
}

func (r Resolver) virtualAddress() virtualAddress {
	front := r.Server
	front.Address = netip.MustParseAddr(r.Address)
	port := corev1.ServicePort{Protocol: corev1.ProtocolUDP, Port: 53, TargetPort: intstr.FromInt32(r.Port)}
	return virtualAddress{front: front, ports: []corev1.ServicePort{port}, backends: []netpolicy.Endpoint{r.Server}}
}

func resolvConf(namespace string, config *corev1.PodDNSConfig) string {
	server := Resolvers[0].Address
	if config != nil && len(config.Nameservers) > 0 {
		server = config.Nameservers[0]
	}
	return fmt.Sprintf("nameserver %s\nsearch %s.svc.%s svc.%[3]s %[3]s\noptions ndots:5\n", server, namespace, clusterDNS)
}

// AddHost makes a name resolve to an address, for the bed and its pods.
func (b *Bed) AddHost(name, address string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.hosts[name] = address
}

func (b *Bed) startDNS(ctx context.Context) error {
	answer := func(w dns.ResponseWriter, query *dns.Msg) {
		reply, question := new(dns.Msg).SetReply(query), query.Question[0]
		reply.Authoritative, reply.RecursionAvailable = true, true
		addresses := b.resolve(ctx, strings.ToLower(strings.TrimSuffix(question.Name, ".")))
		if len(addresses) == 0 {
			reply.Rcode = dns.RcodeNameError
		}
		for _, address := range addresses {
			if question.Qtype == dns.TypeA {
				reply.Answer = append(reply.Answer, &dns.A{
					Hdr: dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.ParseIP(address),
				})
			}
		}
		_ = w.WriteMsg(reply) // The client asks again.
	}
	for _, resolver := range Resolvers {
		socket, err := net.ListenPacket("udp", resolver.Address+":53")
		if err != nil {
			return err
		}
		go func() { report(dns.ActivateAndServe(nil, socket, dns.HandlerFunc(answer))) }()
	}
	return nil
}

// resolve knows [POD.]SERVICE.NAMESPACE.svc.cluster.local, and the added hosts.
func (b *Bed) resolve(ctx context.Context, name string) []string {
	b.mu.Lock()
	address, added := b.hosts[name]
	b.mu.Unlock()
	if added {
		return []string{address}
	}
	local, inCluster := strings.CutSuffix(name, ".svc."+clusterDNS)
	if inCluster && b.hollow {
		return []string{NodeAddress}
	}
	labels := strings.Split(local, ".")
	slices.Reverse(labels)
	var service corev1.Service
	if !inCluster || len(labels) < 2 || len(labels) > 3 || b.cache.Get(ctx, client.ObjectKey{Namespace: labels[0], Name: labels[1]}, &service) != nil {
		return nil
	}
	if len(labels) == 2 && service.Spec.ClusterIP != corev1.ClusterIPNone {
		return []string{service.Spec.ClusterIP}
	}
	var addresses []string
	for _, pod := range b.backends(ctx, &service) {
		if len(labels) == 2 || (pod.Spec.Hostname == labels[2] && pod.Spec.Subdomain == service.Name) {
			addresses = append(addresses, pod.Status.PodIP)
		}
	}
	return addresses
}
