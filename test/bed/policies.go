//go:build linux

package bed

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/test/netpolicy"
)

// GatewayAnnotation on a Service names a namespace. For NetworkPolicies the Service then leads to a gateway
// in that namespace, as that of a Knative Route does, and not to the pods that it selects.
const GatewayAnnotation = "bed/gateway"

// enforcer turns NetworkPolicies into the firewall's verdicts. What comes from the node or goes to NodeAddress is
// always allowed, as Kubernetes specifies. So a test's own clients and servers are admitted everywhere.
type enforcer struct {
	mu       sync.Mutex
	firewall *firewall
	likeEKS  bool
	// addresses are those of the running pods.
	addresses map[types.UID]netip.Addr
	// others are the endpoints that have no Pod object: operators, and addresses outside the cluster.
	others map[netip.Addr]netpolicy.Endpoint
}

func (b *Bed) startEnforcing(ctx context.Context) (err error) {
	b.enforcer = &enforcer{addresses: map[types.UID]netip.Addr{}, others: map[netip.Addr]netpolicy.Endpoint{}}
	if b.enforcer.firewall, err = newFirewall(); err != nil {
		return err
	}
	changed := make(chan struct{}, 1)
	notify := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	onUpdate := func(before, after any) {
		_, isPolicy := after.(*networkingv1.NetworkPolicy)
		if isPolicy || !maps.Equal(before.(client.Object).GetLabels(), after.(client.Object).GetLabels()) {
			notify(after)
		}
	}
	for _, kind := range []client.Object{&networkingv1.NetworkPolicy{}, &corev1.Namespace{}, &corev1.Pod{}} {
		informer, err := b.cache.GetInformer(ctx, kind)
		if err != nil {
			return err
		}
		handler := toolscache.ResourceEventHandlerFuncs{AddFunc: notify, UpdateFunc: onUpdate, DeleteFunc: notify}
		if _, err := informer.AddEventHandler(handler); err != nil {
			return err
		}
	}
	go func() {
		for range changed {
			b.enforce(ctx, func(*enforcer) {})
		}
	}()
	return nil
}

// FilterLikeEKS judges egress before a Service's address is translated, as the agent of the AWS VPC CNI does. A
// rule then allows a ClusterIP only if it matches the Service's own selector.
func (b *Bed) FilterLikeEKS(ctx context.Context) {
	b.enforce(ctx, func(e *enforcer) { e.likeEKS = true })
}

// enforce makes a change, and returns once the firewall reflects it and all that the cache has.
func (b *Bed) enforce(ctx context.Context, change func(*enforcer)) {
	e := b.enforcer
	if e == nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	change(e)
	network, err := e.read(context.WithoutCancel(ctx), b.cache)
	if err == nil {
		err = e.firewall.set(network.verdicts())
	}
	report(err)
}

// topology is what policies are judged on.
type topology struct {
	policies  netpolicy.Policies
	likeEKS   bool
	endpoints []netpolicy.Endpoint
	services  []virtualAddress
}

// virtualAddress is a ClusterIP.
type virtualAddress struct {
	// front has the address, and the Service's selector as its labels.
	front    netpolicy.Endpoint
	ports    []corev1.ServicePort
	backends []netpolicy.Endpoint
}

func (e *enforcer) read(ctx context.Context, cache client.Reader) (topology, error) {
	var policies networkingv1.NetworkPolicyList
	var namespaces corev1.NamespaceList
	var pods corev1.PodList
	var services corev1.ServiceList
	var err error
	for _, list := range []client.ObjectList{&policies, &namespaces, &pods, &services} {
		err = errors.Join(err, cache.List(ctx, list, client.UnsafeDisableDeepCopy))
	}

	t := topology{policies: netpolicy.Policies{}, likeEKS: e.likeEKS, endpoints: slices.Collect(maps.Values(e.others))}
	for _, policy := range policies.Items {
		t.policies.Add(&policy)
	}
	namespaceLabels := map[string]labels.Set{}
	for _, namespace := range namespaces.Items {
		namespaceLabels[namespace.Name] = namespace.Labels
	}
	for _, pod := range pods.Items {
		if address, runs := e.addresses[pod.UID]; runs {
			t.endpoints = append(t.endpoints, netpolicy.Endpoint{
				Address: address, Namespace: pod.Namespace, NamespaceLabels: namespaceLabels[pod.Namespace],
				Labels: pod.Labels, Ports: declaredPorts(&pod),
			})
		}
	}
	for _, service := range services.Items {
		if address, err := netip.ParseAddr(service.Spec.ClusterIP); err == nil {
			t.services = append(t.services, t.addressOf(&service, address, namespaceLabels[service.Namespace]))
		}
	}
	for _, resolver := range Resolvers {
		t.services = append(t.services, resolver.virtualAddress())
	}
	return t, err
}

func (t topology) addressOf(service *corev1.Service, address netip.Addr, namespaceLabels labels.Set) virtualAddress {
	virtual := virtualAddress{ports: service.Spec.Ports}
	if gateway := service.Annotations[GatewayAnnotation]; gateway != "" {
		virtual.front = netpolicy.Pod(gateway, nil)
		virtual.backends = []netpolicy.Endpoint{virtual.front}
	} else {
		virtual.front = netpolicy.Endpoint{Namespace: service.Namespace, NamespaceLabels: namespaceLabels, Labels: service.Spec.Selector}
		selector := labels.SelectorFromValidatedSet(service.Spec.Selector)
		for _, pod := range t.endpoints {
			if pod.Namespace == service.Namespace && !selector.Empty() && selector.Matches(pod.Labels) {
				virtual.backends = append(virtual.backends, pod)
			}
		}
	}
	virtual.front.Address = address
	return virtual
}

func (t topology) verdicts() verdicts {
	all := verdicts{blocked: sets.New[string](), opened: sets.New[string]()}
	for _, from := range t.endpoints {
		if from.Namespace == "" {
			continue
		}
		for _, to := range t.endpoints {
			if ports, restricted := t.portsOfEndpoint(from, to); restricted {
				all.restrict(from.Address, to.Address, ports)
			}
		}
		for _, to := range t.services {
			if ports := t.portsOfService(from, to); len(ports) < len(to.ports) {
				all.restrict(from.Address, to.front.Address, ports)
			}
		}
	}
	return all
}

// portsOfEndpoint returns the ports that are allowed, unless all are. Of a range in a policy, those are the first
// and the ones that a container declares.
func (t topology) portsOfEndpoint(from, to netpolicy.Endpoint) (ports []netpolicy.Port, restricted bool) {
	egress, ingress := t.policies.Egress(from, to), t.policies.Ingress(from, to)
	if egress.All && ingress.All {
		return nil, false
	}
	ports = slices.Concat(egress.Named(), ingress.Named())
	for _, declared := range to.Ports {
		ports = append(ports, netpolicy.Port{Protocol: declared.Protocol, Number: declared.ContainerPort})
	}
	return slices.DeleteFunc(ports, func(port netpolicy.Port) bool { return !egress.Has(port) || !ingress.Has(port) }), true
}

// portsOfService returns the ports at which every one of a Service's pods may be reached.
func (t topology) portsOfService(from netpolicy.Endpoint, to virtualAddress) []netpolicy.Port {
	var ports []netpolicy.Port
	for _, port := range to.ports {
		isDenied := func(backend netpolicy.Endpoint) bool {
			target := netpolicy.Port{Protocol: port.Protocol, Number: netpolicy.Number(port.TargetPort, backend.Ports)}
			seenByEgress := backend
			if t.likeEKS {
				seenByEgress = to.front
				seenByEgress.Ports = backend.Ports
			}
			return !t.policies.Egress(from, seenByEgress).Has(target) || !t.policies.Ingress(from, backend).Has(target)
		}
		if !slices.ContainsFunc(to.backends, isDenied) {
			ports = append(ports, netpolicy.Port{Protocol: port.Protocol, Number: port.Port})
		}
	}
	return ports
}

func declaredPorts(pod *corev1.Pod) []corev1.ContainerPort {
	var ports []corev1.ContainerPort
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		ports = append(ports, container.Ports...)
	}
	return ports
}
