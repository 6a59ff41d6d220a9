//go:build linux

package bed

import (
	"context"
	"net"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// prober counts a container's failed probes in a row.
type prober struct {
	pod             *pod
	container       corev1.Container
	started         bool
	unready, unwell int32
}

// probe returns whether the container is ready. Failures count only once it has been.
func (h *prober) probe(ctx context.Context, ready bool) bool {
	c := h.container
	if h.started = h.started || h.passes(ctx, c.StartupProbe); !h.started {
		return false
	}
	if h.unwell++; !ready || h.passes(ctx, c.LivenessProbe) {
		h.unwell = 0
	}
	if h.unready++; h.passes(ctx, c.ReadinessProbe) {
		h.unready = 0
		return true
	}
	return ready && h.unready < c.ReadinessProbe.FailureThreshold
}

func (h *prober) dead() bool {
	return h.unwell > 0 && h.unwell >= h.container.LivenessProbe.FailureThreshold
}

var probeClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// passes runs HTTP and TCP probes. Any other kind passes.
func (h *prober) passes(ctx context.Context, probe *corev1.Probe) bool {
	if probe == nil {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(probe.TimeoutSeconds)*time.Second)
	defer cancel()
	switch {
	case probe.TCPSocket != nil:
		connection, err := new(net.Dialer).DialContext(ctx, "tcp", podAddress(h.pod.Pod, h.pod.ip, probe.TCPSocket.Port))
		return err == nil && connection.Close() == nil
	case probe.HTTPGet != nil:
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+podAddress(h.pod.Pod, h.pod.ip, probe.HTTPGet.Port)+probe.HTTPGet.Path, nil)
		if err != nil {
			return false
		}
		response, err := probeClient.Do(request)
		return err == nil && response.Body.Close() == nil && response.StatusCode < http.StatusBadRequest
	}
	return true
}
