package v1beta1

import (
	"cmp"
	"time"

	"k8s.io/utils/ptr"
)

// Kinds, and the finalizers that hold their deletion.
const (
	DeploymentKind            = "RestateDeployment"
	DeploymentFinalizer       = "deployments.restate.dev"
	CloudEnvironmentKind      = "RestateCloudEnvironment"
	CloudEnvironmentFinalizer = "cloudenvironments.restate.dev"
)

// ServicePort is the port of each version's Service.
const ServicePort = 9080

// VersionName names the version with the given hash or Knative tag.
func (d *RestateDeployment) VersionName(suffix string) string { return d.Name + "-" + suffix }

// LatestServiceName names the Service that follows Restate's routing.
func (d *RestateDeployment) LatestServiceName() string { return d.Name + "-latest" }

// TunnelObjectName names the tunnel's Deployment and Service.
func (e *RestateCloudEnvironment) TunnelObjectName() string { return "tunnel-" + e.Name }

// TunnelName is the name under which Restate Cloud knows the tunnel pods.
func (e *RestateCloudEnvironment) TunnelName() string {
	return cmp.Or(e.Spec.Tunnel.Name, string(e.UID))
}

// Mode returns deploymentMode or its default.
func (s *RestateDeploymentSpec) Mode() DeploymentMode {
	return cmp.Or(s.DeploymentMode, ReplicaSetMode)
}

// DesiredReplicas returns replicas or its default.
func (s *RestateDeploymentSpec) DesiredReplicas() int32 { return ptr.Deref(s.Replicas, 1) }

// HistoryLimit returns revisionHistoryLimit or its default.
func (s *RestateDeploymentSpec) HistoryLimit() int { return int(ptr.Deref(s.RevisionHistoryLimit, 10)) }

// ProgressDeadline returns progressDeadlineSeconds or its default.
func (s *RestateDeploymentSpec) ProgressDeadline() time.Duration {
	return seconds(int64(ptr.Deref(s.ProgressDeadlineSeconds, 600)))
}

// DrainDelay returns drainDelaySeconds or its default.
func (r *Restate) DrainDelay() time.Duration { return seconds(ptr.Deref(r.DrainDelaySeconds, 300)) }

// Timeout returns timeoutSeconds or its default.
func (d Drain) Timeout() time.Duration { return seconds(ptr.Deref(d.TimeoutSeconds, 3600)) }

// seconds converts a count of seconds to a duration of at most a century, so that a huge value that is meant as
// "never" cannot overflow into a negative duration.
func seconds(count int64) time.Duration {
	const century = 100 * 365 * 24 * 60 * 60
	return time.Duration(min(count, century)) * time.Second
}
