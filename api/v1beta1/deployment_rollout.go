package v1beta1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Rollout says what a new version must pass, before and after it gets traffic.
type Rollout struct {
	// Checks that a ready version must pass, in order, before it is registered. A version that has served before
	// skips them.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=16
	Gates []Gate `json:"gates,omitempty"`

	// Watches a new version's invocations, and routes back to the previous version if too many fail.
	Analysis *Analysis `json:"analysis,omitempty"`

	// Gives each version immutable copies of the ConfigMaps that its template refers to, and of the
	// Secrets if the operator runs with --snapshot-secrets. A change of their content makes a new version.
	SnapshotConfig bool `json:"snapshotConfig,omitempty"`
}

// Checks returns those of the analysis, if there is one.
func (r Rollout) Checks() []Check {
	if r.Analysis == nil {
		return nil
	}
	return r.Analysis.Checks
}

// Gate is one check before traffic.
// +kubebuilder:validation:XValidation:rule="has(self.job) != has(self.approval)",message="set exactly one of job and approval"
type Gate struct {
	// Names the gate in status, and in its Job.
	// +kubebuilder:validation:Pattern=`^[a-z]([-a-z0-9]*[a-z0-9])?$`
	// +kubebuilder:validation:MaxLength=40
	Name string `json:"name"`

	// A Job template, with metadata and spec, that runs once per version. Its containers get
	// RESTATE_VERSION and RESTATE_VERSION_URL.
	// +kubebuilder:pruning:PreserveUnknownFields
	Job *runtime.RawExtension `json:"job,omitempty"`

	// Makes the gate wait until a person approves the version.
	Approval *Approval `json:"approval,omitempty"`
}

// Approval is a manual gate. A version is approved by naming it here, or with kubectl restate approve.
type Approval struct {
	// The name of the approved version, as status or kubectl restate plan shows it.
	Version string `json:"version,omitempty"`
}

// Duration is a length of time, such as 10m or 1h30m.
// +kubebuilder:validation:Pattern=`^([0-9]{1,5}[smh]){1,3}$`
type Duration string

// Value returns the duration, or 0 if it is not set.
func (d Duration) Value() time.Duration {
	parsed, _ := time.ParseDuration(string(d)) // The pattern admits only what parses.
	return parsed
}

// MoveInvocations moves waiting invocations from old versions to the latest.
type MoveInvocations struct {
	// How long an old version drains before its invocations are moved.
	After Duration `json:"after"`

	// How many moved invocations of a version may be without progress at once. Defaults to 100.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	BatchSize *int32 `json:"batchSize,omitempty"`
}

// RolloutPhase is what a version waits for, or has failed.
type RolloutPhase string

// The values of RolloutPhase.
const (
	RolloutGated            RolloutPhase = "Gated"
	RolloutAwaitingApproval RolloutPhase = "AwaitingApproval"
	RolloutGateFailed       RolloutPhase = "GateFailed"
	RolloutAnalyzing        RolloutPhase = "Analyzing"
	RolloutRolledBack       RolloutPhase = "RolledBack"
)

// RolloutStatus is the progress of the current version through the gates and the analysis of spec.rollout.
type RolloutStatus struct {
	// The version's name.
	Version string `json:"version"`

	// Gated, AwaitingApproval, GateFailed, Analyzing or RolledBack.
	Phase RolloutPhase `json:"phase"`

	// The name of the gate that the version is waiting at, or has failed.
	Gate string `json:"gate,omitempty"`

	// When the analysis ends.
	Until *metav1.Time `json:"until,omitempty"`
}
