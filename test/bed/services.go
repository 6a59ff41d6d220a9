//go:build linux

package bed

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/test/netpolicy"
)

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
	b.enforce(ctx, func(*enforcer) {})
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
	if err == nil {
		splice(from, to.(*net.TCPConn))
	}
}

// splice copies in both directions until the server hangs up.
func splice(from io.ReadWriter, to *net.TCPConn) {
	defer to.Close()
	go func() {
		_, _ = io.Copy(to, from) // Either side may hang up.
		_ = to.CloseWrite()
	}()
	_, _ = io.Copy(from, to)
}

// podAddress joins a pod's address with a port, which may be given by name.
func podAddress(pod *corev1.Pod, ip string, port intstr.IntOrString) string {
	return net.JoinHostPort(ip, strconv.Itoa(int(netpolicy.Number(port, declaredPorts(pod)))))
}
