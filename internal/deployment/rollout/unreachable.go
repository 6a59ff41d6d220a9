package rollout

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// Restate's codes for a discovery that has failed.
const (
	codeUnreachable = "META0003"
	codeNotHTTP2    = "META0014"
)

// explainUnreachable says why Restate could not discover a version's services. It gives "" for any other failure.
func explainUnreachable(seen Observed, register Register, err error) string {
	server := seen.Servers[register.Server]
	rejected, isRejected := errors.AsType[*restate.RejectedError](err)
	v, _ := seen.Find(register.Version)
	if restate.IsTimeout(err) {
		return fmt.Sprintf("%s has not answered in time while it tried to reach %s at %s. %s",
			server, register.Version, register.Request.URL, adviseOnPolicies(v))
	}
	if !isRejected || (rejected.Code != codeUnreachable && rejected.Code != codeNotHTTP2) {
		return ""
	}
	return fmt.Sprintf("%s cannot reach %s at %s. %s. Restate says: %s",
		server, register.Version, register.Request.URL, likelyCause(v, rejected), rejected.Message)
}

func adviseOnPolicies(v Version) string {
	const cause = "A NetworkPolicy probably drops the packets. "
	if v.Record != nil && v.isKnative() {
		return cause + "That URL leads to Knative's gateway. " +
			"Allow the gateway's namespace in the RestateCluster's spec.security.networkEgressRules"
	}
	replicaSet, exists := v.Workload.(*appsv1.ReplicaSet)
	if exists && len(build.AllowLabelsOf(replicaSet)) == 0 {
		return cause + "If that Restate is a RestateCluster, give the template the label " +
			meta.AllowLabelPrefix + `CLUSTER: "true". And let these pods accept its connections`
	}
	return cause + "Let Restate's pods connect out to these pods, and let these pods accept that"
}

func likelyCause(v Version, rejected *restate.RejectedError) string {
	says := func(words string) bool { return strings.Contains(strings.ToLower(rejected.Message), words) }
	switch {
	case rejected.Code == codeNotHTTP2:
		return "The server there does not speak HTTP/2. " +
			"If it is the service, set spec.restate.useHttp11: true" + describePorts(v)
	case says("401 unauthorized"), says("403 forbidden"):
		return "The service refuses Restate's signature. Give it the public key of the key that Restate signs with"
	case says("status code '4"):
		return "The server there has no Restate endpoint at that path. Check spec.restate.servicePath" + describePorts(v)
	case says("timed out"), says("timeout"), says("deadline"):
		return adviseOnPolicies(v)
	case says("dns error"), says("failed to lookup"):
		return "Restate cannot resolve that name. Check the operator's --cluster-dns, and that Restate runs in this cluster"
	case says("refused"), says("reset"), says("closed"), says("broken pipe"):
		// A proxy in between accepts the connection, and then drops it.
		return "Nothing accepts the connection, which means the wrong port, or a NetworkPolicy" + describePorts(v)
	}
	return "Read the log of its pods" + describePorts(v)
}

// describePorts says which port of the pods the URL leads to, and what speaks for another. It begins with a full
// stop. It is empty in Knative mode, where Knative picks the port.
func describePorts(v Version) string {
	replicaSet, exists := v.Workload.(*appsv1.ReplicaSet)
	if !exists {
		return ""
	}
	port, isGuess := build.TargetPort(replicaSet)
	description := fmt.Sprintf(". The URL leads to port %d of the pods", port)
	if isGuess {
		description += ", which is a guess, because no container port is named restate"
	}
	// The pods are ready, so their probes get an answer.
	probed := probedPorts(containerWith(replicaSet.Spec.Template.Spec, port))
	if len(probed) > 0 && !slices.Contains(probed, port) {
		description += fmt.Sprintf(". Their probes get an answer on port %d", probed[0])
	} else if port != v1beta1.ServicePort {
		description += fmt.Sprintf(". Restate's SDKs listen on port %d by default", v1beta1.ServicePort)
	}
	return description + ". The container port named restate must be the one that the service listens on"
}

// containerWith returns the container that declares a port, or else the first. Another one's probes say nothing
// of the service.
func containerWith(pod corev1.PodSpec, port int32) corev1.Container {
	at := slices.IndexFunc(pod.Containers, func(container corev1.Container) bool {
		return slices.ContainsFunc(container.Ports, func(p corev1.ContainerPort) bool { return p.ContainerPort == port })
	})
	if len(pod.Containers) == 0 {
		return corev1.Container{}
	}
	return pod.Containers[max(at, 0)]
}

func probedPorts(container corev1.Container) []int32 {
	var ports []int32
	for _, probe := range []*corev1.Probe{container.ReadinessProbe, container.StartupProbe, container.LivenessProbe} {
		switch {
		case probe == nil:
		case probe.HTTPGet != nil:
			ports = append(ports, portNumber(container, probe.HTTPGet.Port))
		case probe.TCPSocket != nil:
			ports = append(ports, portNumber(container, probe.TCPSocket.Port))
		}
	}
	return ports
}

func portNumber(container corev1.Container, port intstr.IntOrString) int32 {
	for _, declared := range container.Ports {
		if port.Type == intstr.String && declared.Name == port.StrVal {
			return declared.ContainerPort
		}
	}
	return port.IntVal
}
