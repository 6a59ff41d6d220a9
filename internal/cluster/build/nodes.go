package build

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/kube/pods"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

const (
	provisionVariable = "RESTATE_AUTO_PROVISION"
	snapshotsPrefix   = "RESTATE_WORKER__SNAPSHOTS__"
)

// NodeAddress returns the host and the node port of one of a cluster's pods.
func NodeAddress(cluster, pod, clusterDNS string) string {
	return fmt.Sprintf("%s.%s.%s.svc.%s:%d", pod, v1.HeadlessServiceName, cluster, clusterDNS, v1.NodePort)
}

// serverConfig is what the operator reads of spec.config.
type serverConfig struct {
	MetadataClient map[string]any `toml:"metadata-client"`
	Worker         struct{ Snapshots struct{ Destination string } }
}

// checkedConfig is what the operator reads of spec.config to check a spec, and to call the nodes. It is parsed apart
// from serverConfig, since parsing stops at a value of an unexpected type, and that must not restart running pods.
type checkedConfig struct {
	VQueues bool `toml:"experimental-enable-vqueues"`
	TLS     struct {
		Mode     string
		CertFile string   `toml:"cert-file"`
		KeyFile  string   `toml:"key-file"`
		CAFiles  []string `toml:"ca-files"`
	}
	Worker struct {
		Snapshots struct {
			EveryRecords int64 `toml:"snapshot-interval-num-records"`
		}
	}
}

func (b Builder) checkedConfig() (config checkedConfig) {
	_ = b.parseConfig(&config) // CheckConfig reports one that does not parse.
	return config
}

func (b Builder) config() (config serverConfig) {
	_ = b.parseConfig(&config) // CheckConfig reports one that does not parse.
	return config
}

// parseConfig skips a byte order mark, as Restate does.
func (b Builder) parseConfig(into any) error {
	return toml.Unmarshal([]byte(strings.TrimPrefix(b.Cluster.Spec.Config, "\ufeff")), into)
}

func (b Builder) setsVariableWithPrefix(prefix string) bool {
	hasPrefix := func(v corev1.EnvVar) bool { return strings.HasPrefix(v.Name, prefix) }
	return slices.ContainsFunc(b.Cluster.Spec.Compute.Env, hasPrefix)
}

// variable returns the value that the user has given one of Restate's variables, which overrides spec.config.
func (b Builder) variable(name string) string {
	for _, variable := range b.Cluster.Spec.Compute.Env {
		if variable.Name == name {
			return variable.Value
		}
	}
	return ""
}

// EnablesVQueues reports whether a Restate 1.7 would use the queues that are the default from 1.8.
func (b Builder) EnablesVQueues() bool {
	return b.checkedConfig().VQueues || strings.EqualFold(b.variable("RESTATE_EXPERIMENTAL_ENABLE_VQUEUES"), "true")
}

// snapshotDestination returns "" if there is none, or if it comes from a Secret or a ConfigMap.
func (b Builder) snapshotDestination() string {
	store := cmp.Or(b.Cluster.Spec.Cluster.Snapshots, &v1.Snapshots{})
	return cmp.Or(b.variable(snapshotsPrefix+"DESTINATION"), store.Destination, b.config().Worker.Snapshots.Destination)
}

// TaggedVersion returns the version in the tag of the spec's image, or "".
func (b Builder) TaggedVersion() restate.Version {
	return restate.Version(nodes.VersionOf(b.Cluster.Spec.Compute.Image))
}

// HasSnapshots reports whether the nodes have a snapshot store, from spec.cluster, spec.config or a variable.
func (b Builder) HasSnapshots() bool {
	return b.snapshotDestination() != "" || b.setsVariableWithPrefix(snapshotsPrefix+"DESTINATION")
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
	if len(b.config().MetadataClient) == 0 && !b.setsVariableWithPrefix("RESTATE_METADATA_CLIENT__TYPE") {
		// The headless Service is listed too, so that a node finds the others while the first one is down.
		first := nodes.Name(0) + "." + v1.HeadlessServiceName
		peers := fmt.Sprintf(`["%s","%s"]`, b.nodeURL(first), b.nodeURL(v1.HeadlessServiceName))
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
	// The annotation is the plugin's, since a sync would revert a field that Git has too.
	at := b.Cluster.Spec.Compute.RestartedAt + b.Cluster.Annotations[meta.RestartAnnotation]
	if at != "" {
		return map[string]string{meta.RestartedAtAnnotation: at}
	}
	return nil
}
