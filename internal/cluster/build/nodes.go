package build

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/kube/pods"
)

// ControlName names the Job that runs restatectl, and is the name label of it and its pods.
const ControlName = "restate-ctl"

const (
	provisionVariable = "RESTATE_AUTO_PROVISION"
	snapshotsPrefix   = "RESTATE_WORKER__SNAPSHOTS__"
)

// firstNodeURL is the node port of the first pod, which a shrink never removes.
var firstNodeURL = fmt.Sprintf("http://%s-0.%s:%d", v1.ChildName, v1.HeadlessServiceName, v1.NodePort)

// NodeAddress returns the host and the node port of one of a cluster's pods.
func NodeAddress(cluster, pod, clusterDNS string) string {
	return fmt.Sprintf("%s.%s.%s.svc.%s:%d", pod, v1.HeadlessServiceName, cluster, clusterDNS, v1.NodePort)
}

// serverConfig is what the operator reads of spec.config.
type serverConfig struct {
	MetadataClient map[string]any `toml:"metadata-client"`
	Worker         struct{ Snapshots struct{ Destination string } }
}

func (b Builder) config() (config serverConfig) {
	_ = b.parseConfig(&config) // CheckConfig reports one that does not parse.
	return config
}

// parseConfig skips a byte order mark, as Restate does.
func (b Builder) parseConfig(into any) error {
	return toml.Unmarshal([]byte(strings.TrimPrefix(b.Cluster.Spec.Config, "\ufeff")), into)
}

func (b Builder) setsVariable(prefix string) bool {
	hasPrefix := func(v corev1.EnvVar) bool { return strings.HasPrefix(v.Name, prefix) }
	return slices.ContainsFunc(b.Cluster.Spec.Compute.Env, hasPrefix)
}

// HasSnapshots reports whether the nodes have a snapshot store, from spec.cluster, spec.config or a variable.
func (b Builder) HasSnapshots() bool {
	return b.Cluster.Spec.Cluster.Snapshots != nil ||
		b.config().Worker.Snapshots.Destination != "" ||
		b.setsVariable(snapshotsPrefix+"DESTINATION")
}

// Surveyed reports whether the operator queries the nodes for the state of their cluster.
func (b Builder) Surveyed() bool { return b.NeedsSurveys() || b.allowsOperator() }

// NeedsSurveys is false for a single node that provisions itself. A survey then only tells whether it serves.
func (b Builder) NeedsSurveys() bool { return b.Cluster.Spec.Cluster.Provisions() || b.isMultiNode() }

func (b Builder) allowsOperator() bool {
	return ptr.Deref(b.Cluster.Spec.Security.AllowOperatorAccessToAdmin, true)
}

// isMultiNode stays true until a shrink to one node has finished, because its last steps still need the node port.
func (b Builder) isMultiNode() bool {
	return b.HasLeavingNodes || max(ptr.Deref(b.Cluster.Spec.Compute.Replicas, 1), b.LiveNodes) > 1
}

// bootstrapEnv returns the variables that nodes need to form a cluster. None of them depends on the number of
// nodes, because adding a node would then restart all others.
func (b Builder) bootstrapEnv() (env []corev1.EnvVar) {
	if !b.Cluster.Spec.Cluster.Bootstraps() {
		return nil
	}
	env = append(env, corev1.EnvVar{Name: provisionVariable, Value: "false"})
	if len(b.config().MetadataClient) == 0 && !b.setsVariable("RESTATE_METADATA_CLIENT__TYPE") {
		// The headless Service is listed too, so that a node finds the others while the first one is down.
		peers := fmt.Sprintf(`["%s","http://%s:%d"]`, firstNodeURL, v1.HeadlessServiceName, v1.NodePort)
		env = append(env, corev1.EnvVar{Name: "RESTATE_METADATA_CLIENT__ADDRESSES", Value: peers})
	}
	return env
}

func (b Builder) snapshotEnv() (env []corev1.EnvVar) {
	store := b.Cluster.Spec.Cluster.Snapshots
	if store == nil {
		return nil
	}
	set := func(name, value string) {
		if value != "" {
			env = append(env, corev1.EnvVar{Name: snapshotsPrefix + name, Value: pods.Literal(value)})
		}
	}
	set("DESTINATION", store.Destination)
	set("SNAPSHOT_INTERVAL", cmp.Or(store.Interval, "30m"))
	set("AWS_REGION", store.Region)
	set("AWS_ENDPOINT_URL", store.Endpoint)
	if strings.HasPrefix(store.Endpoint, "http://") {
		set("AWS_ALLOW_HTTP", "true")
	}
	if store.CredentialsSecret == "" {
		return env
	}
	secret := corev1.LocalObjectReference{Name: store.CredentialsSecret}
	for _, key := range []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"} {
		source := &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: secret, Key: key}}
		env = append(env, corev1.EnvVar{Name: snapshotsPrefix + key, ValueFrom: source})
	}
	return env
}

func (b Builder) restartRequest() map[string]string {
	at := b.Cluster.Spec.Compute.RestartedAt
	if at != "" {
		return map[string]string{meta.RestartedAtAnnotation: at}
	}
	return nil
}

// controlLabels are the labels of the restatectl Job's pod. Its name label differs from the nodes', so that their
// Services and NetworkPolicies do not select it.
func (b Builder) controlLabels() map[string]string {
	return map[string]string{meta.NameLabel: ControlName, meta.InstanceLabel: b.Cluster.Name}
}

// Control returns the Job that runs one restatectl command, from the nodes' own image.
func (b Builder) Control(command []string) *batchv1.Job {
	compute := b.Cluster.Spec.Compute
	container := corev1.Container{
		Name:                     "restatectl",
		Image:                    compute.Image,
		ImagePullPolicy:          compute.ImagePullPolicy,
		Command:                  []string{"restatectl"},
		Args:                     slices.Concat([]string{"--address=" + firstNodeURL, "--yes"}, command),
		Env:                      []corev1.EnvVar{{Name: "NO_COLOR", Value: "1"}},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext:          b.restricted(pods.ReadOnly()),
	}
	job := b.job(ControlName, container, map[string]string{meta.CommandAnnotation: strings.Join(command, " ")})
	pod := &job.Spec.Template
	pod.Labels = b.controlLabels()
	pod.Spec.AutomountServiceAccountToken = new(false)
	pod.Spec.SecurityContext = b.podSecurity()
	pod.Spec.DNSPolicy = compute.DNSPolicy
	pod.Spec.DNSConfig = compute.DNSConfig
	return job
}
