package deployment

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
)

// reportVersions lists the versions in status.
func (p *pass) reportVersions() {
	stored := p.Stored.Status.Versions
	p.Object.Status.Versions = nil
	for _, v := range p.versions {
		listed := v1beta1.VersionStatus{
			Name: v.name(), DeploymentID: v.id(), State: v.state(), Replicas: replicasOf(v.workload),
			HeldBy: v.verdict.HeldBy, Message: v.verdict.Message, Warning: strings.Join(v.warnings, ". "),
		}
		// While evidence is on its way, as after a restart, the last word stands.
		at := slices.IndexFunc(stored, func(s v1beta1.VersionStatus) bool { return s.Name == listed.Name && s.State == listed.State })
		if at >= 0 && listed.HeldBy == "" && v != p.current {
			listed.HeldBy, listed.Message, listed.Warning = stored[at].HeldBy, stored[at].Message, stored[at].Warning
		}
		if removeAt := v.verdict.RemoveAt; !removeAt.IsZero() && listed.State == v1beta1.VersionDraining {
			listed.RemoveAt = &metav1.Time{Time: removeAt.Truncate(time.Second)}
		}
		p.Object.Status.Versions = append(p.Object.Status.Versions, listed)
	}
}

// reportPods puts the current version's counts in status.
func (p *pass) reportPods(desired, existing, ready, available int32) {
	status := &p.Object.Status
	status.DesiredReplicas, status.Replicas = &desired, existing
	status.ReadyReplicas, status.AvailableReplicas = &ready, &available
	status.UnavailableReplicas = new(max(desired-available, 0))
}
