// Package diagnose says why a workload's pods do not run, from what Kubernetes reports of them.
//
// Restate's nodes, the versions of a service, tunnels and Jobs all get the same diagnosis.
package diagnose

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/kube/text"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// Cause is the kind of a trouble. It is a label of a metric.
type Cause string

// The values of Cause.
const (
	// Refused means that a quota, Pod Security or a webhook does not let the pod be created.
	Refused          Cause = "Refused"
	ClaimUnbound     Cause = "ClaimUnbound"
	Unschedulable    Cause = "Unschedulable"
	VolumeNotMounted Cause = "VolumeNotMounted"
	// SandboxNotCreated is a fault of the node, such as a network plugin that has no address left.
	SandboxNotCreated Cause = "SandboxNotCreated"
	InvalidImage      Cause = "InvalidImage"
	ImageNotPulled    Cause = "ImageNotPulled"
	// ContainerNotCreated is usually a Secret or a ConfigMap that the container's variables need.
	ContainerNotCreated Cause = "ContainerNotCreated"
	Crashing            Cause = "Crashing"
	OutOfMemory         Cause = "OutOfMemory"
	NotReady            Cause = "NotReady"
	// SidecarKeepsRunning keeps a Job's pod from ending.
	SidecarKeepsRunning Cause = "SidecarKeepsRunning"
	// StuckTerminating is usually a node that is down.
	StuckTerminating Cause = "StuckTerminating"
	// Unknown means that Kubernetes gives no cause, or that the operator may not read it.
	Unknown Cause = "Unknown"
)

// FirstLook is how long pods get to start before they are read. Most never cost a request.
const FirstLook = 3 * time.Second

// NextLook returns when to read pods again that have been awaited for some time. They are not watched, since a
// watch would keep every pod of every service in memory.
func NextLook(waited time.Duration) time.Duration {
	return min(max(waited/4, FirstLook), 30*time.Second)
}

// detailLimit bounds how much a message repeats of Kubernetes' own words.
const detailLimit = 400

// Trouble is why one pod does not run. The zero value means that nothing is known to be wrong.
type Trouble struct {
	Cause Cause
	// Pod names it, as the subject of a sentence.
	Pod string
	// Symptom completes that sentence. It stays the same while a container is tried again and again.
	Symptom string
	// Detail is in Kubernetes' own words, which can change with each attempt. It may be empty.
	Detail string
	// Advice is the next step.
	Advice string
}

// Found reports whether there is any trouble.
func (t Trouble) Found() bool { return t.Cause != "" }

// IsPermanent reports whether no amount of waiting can make the pod run.
func (t Trouble) IsPermanent() bool { return t.Cause == InvalidImage }

// AddTo returns a wait with the trouble in its message, if there is any. A permanent trouble stalls it.
func (t Trouble) AddTo(waiting result.Result, stored string) result.Result {
	if t.Found() {
		waiting.Message += ". " + t.Describe(stored)
	}
	if t.IsPermanent() {
		waiting.Class, waiting.Reason = result.Stalled, meta.InvalidSpec
	}
	return waiting
}

// Describe returns the trouble in whole sentences. See Predicate for stored.
func (t Trouble) Describe(stored string) string { return t.Pod + " " + t.Predicate(stored) }

// Predicate is Describe without the pod's name. stored is the message that status has. If that describes the same
// trouble, its detail is kept, so that status is not written again at each restart of a container.
func (t Trouble) Predicate(stored string) string {
	ending := ". " + t.Advice
	_, rest, hasDetail := strings.Cut(stored, t.Symptom+": ")
	storedDetail, _, isWhole := strings.Cut(rest, ending)
	detail := strings.Join(strings.Fields(t.Detail), " ")
	detail = text.Cut(strings.TrimSuffix(detail, "."), detailLimit)
	if hasDetail && isWhole && (detail == "" || t.saysTheSame(storedDetail, detail)) {
		detail = storedDetail
	}
	if detail == "" {
		return t.Symptom + ending
	}
	return t.Symptom + ": " + detail + ending
}

// incidentals are the parts of a detail that differ between two attempts: the pod's name, and counts.
var incidentals = regexp.MustCompile(`\bpods? "[^"]*"|\b\d[\d.]*[A-Za-z]{0,2}\b`)

// saysTheSame reports whether two details of a trouble have one cause.
func (t Trouble) saysTheSame(a, b string) bool {
	// For these, only the detail names the cause.
	if !slices.Contains([]Cause{Refused, Unschedulable, VolumeNotMounted}, t.Cause) {
		return true
	}
	// The limit on their length may have cut them at different places.
	const compared = detailLimit / 2
	essence := func(detail string) string { return text.Cut(incidentals.ReplaceAllString(detail, ""), compared) }
	return essence(a) == essence(b)
}
