// Package reach gets to Restate and to its pods through the API server, with the user's own rights.
//
// A port-forward enters a pod from its own node, so no NetworkPolicy has to admit it.
package reach

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Cluster is the way into a Kubernetes cluster.
type Cluster struct {
	Config *rest.Config
	Client client.Client
	// Core is a client of the core API group.
	Core rest.Interface
}

// Pods lists the pods that have some labels.
func (c Cluster) Pods(ctx context.Context, namespace string, labels map[string]string) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := c.Client.List(ctx, &list, client.InNamespace(namespace), client.MatchingLabels(labels))
	return list.Items, err
}

func (c Cluster) subresource(pod *corev1.Pod, name string) *rest.Request {
	return c.Core.Get().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource(name)
}

// needsSPDY reports whether WebSockets cannot be used. kubectl then falls back in the same way.
func needsSPDY(err error) bool {
	return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
}

// Tunnel is a local port that leads to a pod.
type Tunnel struct {
	URL *url.URL
	// Ended gets the cause when the tunnel closes, or nil if its context has ended.
	Ended <-chan error
}

// Forward opens a port on the loopback address until ctx ends. A local port of 0 is any free one.
func (c Cluster) Forward(ctx context.Context, pod *corev1.Pod, local, remote int32) (Tunnel, error) {
	target := c.subresource(pod, "portforward").URL()
	transport, upgrader, err := spdy.RoundTripperFor(c.Config)
	if err != nil {
		return Tunnel{}, err
	}
	overWebSocket, err := portforward.NewSPDYOverWebsocketDialer(target, c.Config)
	if err != nil {
		return Tunnel{}, err
	}
	overSPDY := spdy.NewDialer(upgrader, &http.Client{Transport: transport}, http.MethodPost, target)
	ready, ended := make(chan struct{}), make(chan error, 1)
	forwarder, err := portforward.NewOnAddresses(portforward.NewFallbackDialer(overWebSocket, overSPDY, needsSPDY),
		[]string{"127.0.0.1"}, []string{fmt.Sprintf("%d:%d", local, remote)}, ctx.Done(), ready, io.Discard, io.Discard)
	if err != nil {
		return Tunnel{}, err
	}

	go func() { ended <- forwarder.ForwardPorts() }()
	select {
	case err := <-ended:
		return Tunnel{}, fmt.Errorf("forwarding a port to pod %s/%s: %w", pod.Namespace, pod.Name, err)
	case <-ctx.Done():
		return Tunnel{}, ctx.Err()
	case <-ready:
	}
	ports, err := forwarder.GetPorts()
	if err != nil {
		return Tunnel{}, err
	}
	return Tunnel{URL: &url.URL{Scheme: "http", Host: fmt.Sprint("127.0.0.1:", ports[0].Local)}, Ended: ended}, nil
}

// Exec runs a command in a container, with no shell between. It reads no input if streams has none.
func (c Cluster) Exec(
	ctx context.Context, pod *corev1.Pod, container string, command []string, streams remotecommand.StreamOptions,
) error {
	options := &corev1.PodExecOptions{
		Container: container, Command: command, Stdin: streams.Stdin != nil, Stdout: true, Stderr: !streams.Tty,
		TTY: streams.Tty,
	}
	target := c.subresource(pod, "exec").VersionedParams(options, scheme.ParameterCodec).URL()
	overSPDY, err := remotecommand.NewSPDYExecutor(c.Config, http.MethodPost, target)
	if err != nil {
		return err
	}
	overWebSocket, err := remotecommand.NewWebSocketExecutor(c.Config, http.MethodGet, target.String())
	if err != nil {
		return err
	}
	executor, err := remotecommand.NewFallbackExecutor(overWebSocket, overSPDY, needsSPDY)
	if err != nil {
		return err
	}
	return executor.StreamWithContext(ctx, streams)
}

// Log opens a container's log.
func (c Cluster) Log(ctx context.Context, pod *corev1.Pod, options corev1.PodLogOptions) (io.ReadCloser, error) {
	return c.subresource(pod, "log").VersionedParams(&options, scheme.ParameterCodec).Stream(ctx)
}
