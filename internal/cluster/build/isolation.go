package build

import (
	_ "embed"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
	"github.com/restate-gitops/restate-operator/internal/kube/pods"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// A drill is isolated only if the network enforces NetworkPolicies, and no other policy opens it. Two Jobs prove that.
// The target listens on two ports. The probe has the nodes' labels, and one more policy that opens one of those ports.
// It must reach that port, which shows that the target can be reached at all, and must not reach the other.
const (
	IsolationTargetName = "restate-isolation-target"
	IsolationProbeName  = "restate-isolation-probe"

	probeLabel = "operator.restate.dev/isolation-probe"
	openPort   = v1.AdminPort
	closedPort = v1.NodePort
)

//go:embed isolation_probe.sh
var isolationProbeScript string

// IsolationTarget returns a Job that runs a Restate server without a cluster, until it is deleted.
func (b Builder) IsolationTarget() *batchv1.Job {
	container := b.fromOwnImage("target", "restate-server")
	container.Env = []corev1.EnvVar{
		{Name: provisionVariable, Value: "false"},
		{Name: "RESTATE_BASE_DIR", Value: "/tmp/data"},
		{Name: "RESTATE_DISABLE_TELEMETRY", Value: "true"},
	}
	container.VolumeMounts = []corev1.VolumeMount{{Name: "tmp", MountPath: "/tmp"}}
	container.ReadinessProbe = pods.HealthProbe(closedPort, 0)
	container.ReadinessProbe.PeriodSeconds = 1
	job := b.unprivileged(b.job(IsolationTargetName, container, nil))
	pod := &job.Spec.Template.Spec
	pod.Volumes, pod.TerminationGracePeriodSeconds = []corev1.Volume{emptyDir("tmp")}, new(int64(1))
	// A server needs more than a helper gets. No node runs yet, so the namespace has room for it.
	pod.Containers[0].Resources = b.Cluster.Spec.Compute.Resources
	return job
}

// IsolationProbe returns the Job that calls the target at an address.
func (b Builder) IsolationProbe(address string) *batchv1.Job {
	container := b.script("probe", isolationProbeScript, address, fmt.Sprint(openPort), fmt.Sprint(closedPort))
	job := b.unprivileged(b.job(IsolationProbeName, container, map[string]string{meta.CommandAnnotation: address}))
	// One call that gets through is proof against the isolation, so there is no second try.
	job.Spec.BackoffLimit = new(int32(0))
	pod := &job.Spec.Template
	pod.Labels = inherit.Merge(pod.Labels, b.podTemplate().Labels, map[string]string{probeLabel: "true"})
	return job
}

// isolationPolicies select no pod once the Jobs have gone.
func (b Builder) isolationPolicies() (ofTarget, ofProbe *networkingv1.NetworkPolicy) {
	target := b.jobLabels(IsolationTargetName)
	ofTarget = b.policy("allow-isolation-target", networkingv1.PolicyTypeIngress)
	ofTarget.Spec.PodSelector.MatchLabels = target
	ofTarget.Spec.Ingress = []networkingv1.NetworkPolicyIngressRule{{
		From: []peer{podsIn(b.Cluster.Name, b.selector())}, Ports: pods.TCP(openPort, closedPort),
	}}
	toOpenPort := egressRule{To: []peer{podsIn(b.Cluster.Name, target)}, Ports: pods.TCP(openPort)}
	ofProbe = b.egress("allow-isolation-probe", toOpenPort)
	ofProbe.Spec.PodSelector.MatchLabels = map[string]string{probeLabel: "true"}
	return ofTarget, ofProbe
}

// checkDrill stalls an isolated cluster whose spec asks for something outside it.
func (b Builder) checkDrill() result.Result {
	spec := b.Cluster.Spec
	var field string
	switch security := spec.Security; {
	case !spec.IsDrill():
		return result.Result{}
	case b.Settings.WithoutNetworkPolicies:
		return RefuseRestore("spec.restore.isolated rests on NetworkPolicies, and the operator runs with " +
			"--manage-network-policies=false. Turn the flag on")
	case security.DisableNetworkPolicies:
		field = "spec.security.disableNetworkPolicies"
	case b.HasSnapshots():
		field = "spec.cluster.snapshots, and any snapshot destination in spec.config or a variable"
	case len(security.NetworkEgressRules) > 0:
		field = "spec.security.networkEgressRules"
	case b.hasCloudIdentity():
		field = "the cloud identity from spec.security"
	default:
		return result.Result{}
	}
	return RefuseRestore("The nodes of an isolated restore can reach only DNS and each other. Remove %s", field)
}
