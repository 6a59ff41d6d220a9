//go:build linux

package bed

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// AddHost makes a name resolve to an address, for the bed and its pods.
func (b *Bed) AddHost(name, address string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.hosts[name] = address
}

func (b *Bed) startDNS(ctx context.Context) error {
	socket, err := net.ListenPacket("udp", NodeAddress+":53")
	if err != nil {
		return err
	}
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
	go func() { report(dns.ActivateAndServe(nil, socket, dns.HandlerFunc(answer))) }()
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

func (b *Bed) backends(ctx context.Context, service *corev1.Service) []corev1.Pod {
	var pods corev1.PodList
	if len(service.Spec.Selector) > 0 {
		report(b.cache.List(ctx, &pods, client.InNamespace(service.Namespace), client.MatchingLabels(service.Spec.Selector)))
	}
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		serving := IsReady(&pod) && pod.DeletionTimestamp == nil
		return pod.Status.PodIP == "" || (!serving && !service.Spec.PublishNotReadyAddresses)
	})
}

// IsReady reports whether a pod passes its readiness probes.
func IsReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// serve proxies a Service's ports to its pods until ctx ends.
func (b *Bed) serve(ctx context.Context, service *corev1.Service) {
	for _, port := range service.Spec.Ports {
		if b.hollow || service.Spec.ClusterIP == corev1.ClusterIPNone || port.Protocol != corev1.ProtocolTCP {
			continue
		}
		var listener net.Listener
		// The proxy of the Service as it was before may still hold the address.
		err := Await(ctx, time.Minute, func() (err error) {
			listener, err = net.Listen("tcp", net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(int(port.Port))))
			return err
		})
		if err != nil {
			continue
		}
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		go accept(listener, func(from net.Conn) {
			backends := b.backends(context.WithoutCancel(ctx), service)
			if len(backends) == 0 {
				_ = from.(*net.TCPConn).SetLinger(0) // A reset is the nearest thing to a refusal.
				return
			}
			pod := &backends[rand.N(len(backends))]
			relay(from, podAddress(pod, pod.Status.PodIP, port.TargetPort))
		})
	}
}

// accept handles connections until the listener is closed.
func accept(listener net.Listener, handle func(net.Conn)) {
	for {
		connection, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer connection.Close()
			handle(connection)
		}()
	}
}

func relay(from net.Conn, address string) {
	to, err := net.DialTimeout("tcp", address, time.Second)
	if err != nil {
		return
	}
	defer to.Close()
	go func() {
		_, _ = io.Copy(to, from) // Either side may hang up.
		_ = to.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(from, to)
}

// podAddress joins a pod's address with a port, which may be given by name.
func podAddress(pod *corev1.Pod, ip string, port intstr.IntOrString) string {
	number := port.IntVal
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, declared := range container.Ports {
			if port.Type == intstr.String && declared.Name == port.StrVal {
				number = declared.ContainerPort
			}
		}
	}
	return net.JoinHostPort(ip, strconv.Itoa(int(number)))
}
