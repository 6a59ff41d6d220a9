//go:build linux

package bed

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cri-streaming/pkg/streaming/portforward"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const defaultNodeName = "bed"

// serveNodeAPI serves the calls that the API server passes on to a node: kubectl logs, exec and port-forward.
func (b *Bed) serveNodeAPI(ctx context.Context) error {
	routes := http.NewServeMux()
	routes.Handle("/containerLogs/{namespace}/{pod}/{container}", b.withPod(b.serveLog))
	routes.Handle("/exec/{namespace}/{pod}/{container}", b.withPod(b.serveExec))
	routes.Handle("/portForward/{namespace}/{pod}", b.withPod(servePortForward))
	b.nodeAPI = httptest.NewTLSServer(routes).Listener.Addr().(*net.TCPAddr)
	return b.createNode(ctx, defaultNodeName, nil)
}

func (b *Bed) createNode(ctx context.Context, name string, labels map[string]string) error {
	return b.Client.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Status: corev1.NodeStatus{
		Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: b.nodeAPI.IP.String()}},
		DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(b.nodeAPI.Port)}},
		Conditions:      []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
	}})
}

func (b *Bed) withPod(serve func(http.ResponseWriter, *http.Request, *corev1.Pod)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var pod corev1.Pod
		key := client.ObjectKey{Namespace: r.PathValue("namespace"), Name: r.PathValue("pod")}
		if err := b.Client.Get(r.Context(), key, &pod); err != nil {
			http.Error(w, err.Error(), http.StatusNotFound)
			return
		}
		serve(w, r, &pod)
	}
}

// serveLog knows --follow and --tail. A container's log holds all of its runs, so --previous gives the same.
func (b *Bed) serveLog(w http.ResponseWriter, r *http.Request, pod *corev1.Pod) {
	container, query := r.PathValue("container"), r.URL.Query()
	sent := 0
	if count, err := strconv.Atoi(query.Get("tailLines")); err == nil {
		lines := slices.Collect(bytes.Lines([]byte(b.PodLog(pod, container))))
		sent = len(slices.Concat(lines[:max(len(lines)-count, 0)]...))
	}
	for {
		// This is asked first, so that the last read has all that the container has printed.
		follows := query.Get("follow") == "true" && b.isRunning(r.Context(), pod, container)
		output := b.PodLog(pod, container)
		_, err := io.WriteString(w, output[sent:])
		if errors.Join(err, http.NewResponseController(w).Flush(), r.Context().Err()) != nil || !follows {
			return
		}
		sent = len(output)
		time.Sleep(eagerProbes)
	}
}

func (b *Bed) isRunning(ctx context.Context, pod *corev1.Pod, container string) bool {
	var now corev1.Pod
	if b.cache.Get(ctx, client.ObjectKeyFromObject(pod), &now) != nil || now.UID != pod.UID {
		return false
	}
	return slices.ContainsFunc(slices.Concat(now.Status.InitContainerStatuses, now.Status.ContainerStatuses), func(s corev1.ContainerStatus) bool {
		return s.Name == container && s.State.Terminated == nil
	})
}

func servePortForward(w http.ResponseWriter, r *http.Request, pod *corev1.Pod) {
	options, err := portforward.NewV4Options(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	portforward.ServePortForward(w, r, forwarder(pod.Status.PodIP), pod.Name, string(pod.UID), options,
		time.Hour, time.Minute, portforward.SupportedProtocols)
}

// forwarder is a pod's address. Its connections come from the node, so no NetworkPolicy applies.
type forwarder string

func (f forwarder) PortForward(ctx context.Context, _, _ string, port int32, stream io.ReadWriteCloser) error {
	to, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(string(f), strconv.Itoa(int(port))))
	if err == nil {
		splice(stream, to.(*net.TCPConn))
	}
	return err
}
