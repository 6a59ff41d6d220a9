package incident

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/rollout"
)

// Release is one version in a deployment's history.
type Release struct {
	Version      string               `json:"version"`
	DeploymentID string               `json:"deploymentId,omitempty"`
	Images       []string             `json:"images"`
	CreatedAt    time.Time            `json:"createdAt"`
	RoutedAt     *time.Time           `json:"routedAt,omitempty"`
	State        v1beta1.VersionState `json:"state"`
	// Outcome says what has become of it.
	Outcome  string            `json:"outcome"`
	Analysis *v1beta1.Evidence `json:"analysis,omitempty"`
}

// NewestFirst sorts records.
func NewestFirst(records []*v1alpha1.RestateVersion) {
	slices.SortFunc(records, func(a, b *v1alpha1.RestateVersion) int {
		return b.Spec.CreatedAt.Compare(a.Spec.CreatedAt.Time)
	})
}

// History describes each record.
func History(records []*v1alpha1.RestateVersion) []Release {
	var all []Release
	for _, record := range records {
		release := Release{
			Version: record.Name, CreatedAt: record.Spec.CreatedAt.UTC().Truncate(time.Second),
			State: record.Status.State, Analysis: record.Status.Evidence, Images: imagesOf(record),
			DeploymentID: rollout.Version{Record: record}.ID(),
		}
		if at := record.Status.RoutedAt; at != nil {
			release.RoutedAt = new(at.UTC().Truncate(time.Second))
		}
		release.Outcome = outcomeOf(record, release)
		all = append(all, release)
	}
	return all
}

// imagesOf reads a ReplicaSet or a Knative Configuration, which have their containers at the same place.
func imagesOf(record *v1alpha1.RestateVersion) (images []string) {
	var workload struct{ Template corev1.PodTemplateSpec }
	_ = json.Unmarshal(record.Spec.Workload.Raw, &workload) // A mistyped field leaves the others readable.
	for _, container := range workload.Template.Spec.Containers {
		images = append(images, container.Image)
	}
	return images
}

func outcomeOf(record *v1alpha1.RestateVersion, release Release) string {
	status := record.Status
	failedGate := slices.IndexFunc(status.Gates, func(gate v1alpha1.GateResult) bool { return gate.Failure != "" })
	hasServed, since := release.DeploymentID != "", status.Since.UTC().Format(time.RFC3339)
	switch analysis := status.Analysis; {
	case record.Spec.Deletion != nil:
		return "Its deployment was deleted, and it drains in the background"
	case analysis != nil && analysis.Failure != "" && status.State == v1beta1.VersionLatest:
		return "Serves until Restate routes back to " + analysis.Previous + ", because " + analysis.Failure
	case analysis != nil && analysis.Aborted:
		return "Aborted, back to " + analysis.Previous
	case analysis != nil && analysis.Failure != "":
		return "Rolled back to " + analysis.Previous + ": " + analysis.Failure
	case failedGate >= 0 && !hasServed:
		return "Failed the gate " + status.Gates[failedGate].Name
	case status.State == v1beta1.VersionPending:
		return "Waits to be routed to"
	case !hasServed:
		return "Replaced before it served"
	case status.State == v1beta1.VersionLatest && analysis != nil:
		return "Serves, and is being analysed"
	case status.State == v1beta1.VersionLatest:
		return "Serves since " + since + describeVerdict(status.Evidence)
	case status.State == v1beta1.VersionDraining:
		return "Replaced, and drains since " + since + describeVerdict(status.Evidence)
	}
	return "Replaced, and drained at " + since + describeVerdict(status.Evidence)
}

func describeVerdict(evidence *v1beta1.Evidence) string {
	if evidence == nil {
		return ""
	}
	if counts := evidence.Invocations; counts != nil {
		return fmt.Sprintf(". Analysis: %s, on %d invocations", evidence.Verdict, counts.Total)
	}
	return ". Analysis: " + string(evidence.Verdict)
}

// SpecVersion returns the version that a deployment's spec describes, as far as status shows it, or "".
func SpecVersion(status v1beta1.RestateDeploymentStatus) string {
	if status.Rollout != nil {
		return status.Rollout.Version
	}
	for _, state := range []v1beta1.VersionState{v1beta1.VersionPending, v1beta1.VersionLatest} {
		if at := slices.IndexFunc(status.Versions, func(v v1beta1.VersionStatus) bool { return v.State == state }); at >= 0 {
			return status.Versions[at].Name
		}
	}
	return ""
}
