package v1beta1

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Analysis judges a new version by its own invocations, and by checks.
type Analysis struct {
	// How long a version is watched after its promotion. During that time the RestateDeployment is not ready, and
	// the previous version keeps its pods.
	Window Duration `json:"window"`

	// The version fails when more than this share of its invocations is failing, in percent. Defaults to 10.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=99
	MaxFailingPercent *int32 `json:"maxFailingPercent,omitempty"`

	// How many invocations the version must have had before it can fail. Defaults to 10.
	// +kubebuilder:validation:Minimum=1
	MinInvocations *int32 `json:"minInvocations,omitempty"`

	// An invocation counts as failing once it has been running for this long with no new entry in its journal.
	// One that sleeps or awaits keeps running until its inactivity timeout, 1m by default, so choose more than that.
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be at least 1s"
	// +kubebuilder:validation:MaxLength=18
	StuckAfter Duration `json:"stuckAfter,omitempty"`

	// The codes of terminal errors that are a correct answer, such as 402. They do not count as failing.
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:Minimum=0
	// +kubebuilder:validation:items:Maximum=65535
	// +listType=set
	IgnoreErrorCodes []int32 `json:"ignoreErrorCodes,omitempty"`

	// Further evidence. The version passes only if each check does, and is rolled back as soon as one fails.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=8
	Checks []Check `json:"checks,omitempty"`
}

// Check judges a version while it serves.
// +kubebuilder:validation:XValidation:rule="has(self.job) != has(self.prometheus)",message="set exactly one of job and prometheus"
type Check struct {
	// Names the check in status, and in its Job.
	// +kubebuilder:validation:Pattern=`^[a-z]([-a-z0-9]*[a-z0-9])?$`
	// +kubebuilder:validation:MaxLength=40
	Name string `json:"name"`

	// A query whose value must stay within a threshold.
	Prometheus *PrometheusCheck `json:"prometheus,omitempty"`

	// A Job template, with metadata and spec, that starts with the window and must succeed. Its containers get
	// RESTATE_VERSION and RESTATE_VERSION_URL.
	// +kubebuilder:pruning:PreserveUnknownFields
	Job *runtime.RawExtension `json:"job,omitempty"`
}

// VersionPlaceholder stands for the version's name in a query.
const VersionPlaceholder = "$(RESTATE_VERSION)"

// PrometheusCheck fails when two answers in a row are beyond its threshold.
// +kubebuilder:validation:XValidation:rule="has(self.min) || has(self.max)",message="set min, max or both"
// +kubebuilder:validation:XValidation:rule="!has(self.min) || !has(self.max) || self.min <= self.max",message="min must not be above max"
type PrometheusCheck struct {
	// The server's address, without /api/v1. The operator's --allowed-admin-urls applies to it.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="isURL(self) && self.matches('^https?://[^/]')",message="must be an http or https URL, such as http://prometheus.monitoring:9090"
	URL string `json:"url"`

	// An instant query in PromQL. Each series of its answer must be within the threshold. Between double quotes,
	// $(RESTATE_VERSION) stands for the version's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule=`!self.matches(r'^([^"]|"([^"\\]|\\.)*")*[$][(]RESTATE_VERSION[)]')`,message="$(RESTATE_VERSION) must stand between double quotes"
	Query string `json:"query"`

	// The lowest value that passes.
	Min *float64 `json:"min,omitempty"`

	// The highest value that passes.
	Max *float64 `json:"max,omitempty"`

	// The time between two queries, and before the first. Defaults to 30s.
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be at least 1s"
	// +kubebuilder:validation:MaxLength=18
	Interval Duration `json:"interval,omitempty"`
}

// Pace returns the time between two queries.
func (c PrometheusCheck) Pace() time.Duration { return cmp.Or(c.Interval.Value(), 30*time.Second) }

// Verdict is how an analysis or one of its checks stands.
type Verdict string

// The values of Verdict. Only an analysis is promoted or aborted.
const (
	VerdictPending  Verdict = "Pending"
	VerdictPassed   Verdict = "Passed"
	VerdictFailed   Verdict = "Failed"
	VerdictPromoted Verdict = "Promoted"
	VerdictAborted  Verdict = "Aborted"
)

// Evidence is what a version was judged by.
type Evidence struct {
	// The version's name.
	Version string `json:"version"`

	// Pending, Passed or Failed. Promoted and Aborted are a person's verdicts.
	Verdict Verdict `json:"verdict"`

	// When the verdict was reached.
	At *metav1.Time `json:"at,omitempty"`

	// The version's invocations, when it passed or failed.
	Invocations *InvocationEvidence `json:"invocations,omitempty"`

	// What each check has last found.
	// +listType=atomic
	Checks []CheckEvidence `json:"checks,omitempty"`
}

// InvocationEvidence counts the invocations that a version has had since it was registered.
type InvocationEvidence struct {
	// All that have begun.
	Total int64 `json:"total"`

	// Those that have ended in an error, wait for a retry, or are stuck.
	Failing int64 `json:"failing"`

	// Those of the failing ones that have shown nothing for stuckAfter.
	Stuck int64 `json:"stuck,omitempty"`

	// Those that have ended, are suspended, or have made progress.
	Progressed int64 `json:"progressed"`
}

// CheckEvidence is what one check has last found.
type CheckEvidence struct {
	// The check's name.
	Name string `json:"name"`

	// Pending, Passed or Failed.
	Verdict Verdict `json:"verdict"`

	// The value of its query, the state of its Job, or why there is neither.
	Message string `json:"message"`
}
