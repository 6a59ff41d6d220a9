package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

const (
	// countInterval bounds how often changing counts are written to status.
	countInterval = 10 * time.Second
	// countTimeout is how long forcing waits for a scan.
	countTimeout = 15 * time.Second
)

// Deletion is the deletion of a RestateDeployment at one moment.
type Deletion struct {
	Policy    v1beta1.DeletePolicy
	onTimeout v1beta1.OnTimeout
	started   time.Time
	deadline  time.Time
	delay     time.Duration
	now       time.Time
	// record names the lead record if the deletion runs in the background.
	record types.NamespacedName
	// mayHandOver is true if deletePolicy: background would let the object go.
	mayHandOver bool
}

// drains reports whether a policy waits for invocations.
func drains(policy v1beta1.DeletePolicy) bool {
	return policy == "" || policy == v1beta1.DeleteDrain || policy == v1beta1.DeleteBackground
}

func (d Deletion) inBackground() bool { return d.record.Name != "" }

// howToSet tells a person how to give the deletion another policy.
func (d Deletion) howToSet(policy v1beta1.DeletePolicy) string {
	if d.inBackground() {
		return "run " + PolicyCommand(d.record, policy)
	}
	return "set spec.restate.deletePolicy: " + string(policy)
}

// PolicyCommand returns the command that changes the policy of a background deletion, through one of its records.
func PolicyCommand(record types.NamespacedName, policy v1beta1.DeletePolicy) string {
	return fmt.Sprintf(`kubectl -n %s patch restateversion %s --type=merge -p '{"spec":{"deletion":{"deletePolicy":%q}}}'`,
		record.Namespace, record.Name, policy)
}

// offerBackground is the way out that loses nothing, for an object that is still there.
func (d Deletion) offerBackground() string {
	if !d.mayHandOver {
		return ""
	}
	return ". To let this object go while its versions drain on, " + d.howToSet(v1beta1.DeleteBackground)
}

// NewDeletion reads the policy of a terminating object, which a patch can change at any time.
func NewDeletion(deployment *v1beta1.RestateDeployment, now time.Time) Deletion {
	spec, started := deployment.Spec.Restate, deployment.DeletionTimestamp.Time
	d := Deletion{
		Policy:    cmp.Or(spec.DeletePolicy, v1beta1.DeleteDrain),
		onTimeout: cmp.Or(spec.Drain.OnTimeout, v1beta1.OnTimeoutHold),
		started:   started, deadline: started.Add(spec.Drain.Timeout()), delay: spec.DrainDelay(), now: now,
	}
	if !drains(d.Policy) {
		d.deadline = started
	}
	return d
}

// Forcing reports whether unfinished invocations no longer hold a version.
func (d Deletion) Forcing() bool {
	return d.Policy == v1beta1.DeleteForce || (d.onTimeout == v1beta1.OnTimeoutForce && !d.now.Before(d.deadline))
}

// Drain returns the input for deciding about all of the deployment's versions.
func (d Deletion) Drain(versions []OldVersion) Drain {
	return Drain{
		Versions: versions, Delay: d.delay, Deleting: true, Forcing: d.Forcing(), Revocable: d.inBackground(),
		CountUntil: d.deadline.Add(countTimeout), Now: d.now,
	}
}

// Report describes an unfinished deletion. previous is the stored status, and may be nil.
func (d Deletion) Report(
	versions []OldVersion, verdicts []Verdict, previous *v1beta1.DeletionStatus,
) (*v1beta1.DeletionStatus, result.Result) {
	status := &v1beta1.DeletionStatus{
		Policy: d.Policy, Phase: v1beta1.DeletionDraining, StartedAt: &metav1.Time{Time: d.started},
	}
	if drains(d.Policy) {
		status.Deadline, status.OnTimeout = &metav1.Time{Time: d.deadline}, d.onTimeout
	}
	var recount time.Duration
	if d.Forcing() {
		status.Phase = v1beta1.DeletionForcing
	} else {
		recount = d.count(status, versions, previous)
	}

	waiting := d.progress(status, verdicts).RequeueAfter(recount).RequeueAfter(d.deadline.Sub(d.now))
	if d.Forcing() {
		waiting = waiting.RequeueAfter(d.deadline.Add(countTimeout).Sub(d.now))
	}
	status.Message = waiting.Message
	return status, waiting
}

// count fills in the pending invocations, and returns when a count that was held back is due.
func (d Deletion) count(
	status *v1beta1.DeletionStatus, versions []OldVersion, previous *v1beta1.DeletionStatus,
) (due time.Duration) {
	previous = cmp.Or(previous, &v1beta1.DeletionStatus{})
	isUncounted := func(r Registration) bool { return r.ServerState == ServerPresent && !r.Counted }
	var pending []v1beta1.PendingInvocations
	for _, v := range versions {
		if v.Work().Total() > 0 {
			pending = append(pending, v.Pending())
		} else if slices.ContainsFunc(v.Registrations, isUncounted) {
			// No count is not a count of zero.
			pending = append(pending, slices.DeleteFunc(slices.Clone(previous.PendingInvocations),
				func(p v1beta1.PendingInvocations) bool { return p.Version != v.Name })...)
		}
	}

	status.PendingInvocations, status.CountedAt = previous.PendingInvocations, previous.CountedAt
	if !slices.Equal(pending, previous.PendingInvocations) {
		if previous.CountedAt != nil {
			due = previous.CountedAt.Add(countInterval).Sub(d.now)
		}
		if due <= 0 {
			status.PendingInvocations, status.CountedAt = pending, &metav1.Time{Time: d.now.Truncate(time.Second)}
		}
	}
	for _, p := range status.PendingInvocations {
		status.TotalPendingInvocations += p.Pinned + p.Unpinned
	}
	return due
}

// progress says what the deletion waits for.
func (d Deletion) progress(status *v1beta1.DeletionStatus, verdicts []Verdict) result.Result {
	overdue := status.TotalPendingInvocations > 0 && !d.now.Before(d.deadline)
	if overdue {
		status.Phase = v1beta1.DeletionOverdue
	}
	for _, verdict := range verdicts {
		if fault := verdict.Fault; fault.Blocks() && fault.Class != result.Unchanged {
			fault.Message = fmt.Sprintf("Cannot remove %s. %s%s. If that Restate is gone for good, %s",
				verdict.Version, fault.Message, d.offerBackground(), d.howToSet(v1beta1.DeleteAbandon))
			return fault
		}
	}
	if at := slices.IndexFunc(verdicts, func(v Verdict) bool { return v.HeldBy == meta.HeldByClaimant }); at >= 0 {
		return d.awaitSuccessor(status, verdicts[at])
	}
	if status.TotalPendingInvocations == 0 {
		inDelay := slices.ContainsFunc(verdicts, func(v Verdict) bool { return v.RemoveAt.After(d.now) })
		if inDelay && !d.Forcing() {
			waiting := result.Expect(meta.DeploymentDraining,
				"No invocation is unfinished. The versions go once spec.restate.drainDelaySeconds has passed%s",
				d.offerBackground())
			return waiting.WithErrorMetric()
		}
		return result.Wait(meta.DeploymentDraining, "Checking with Restate, then removing the versions")
	}

	var counts []string
	for _, p := range status.PendingInvocations {
		counts = append(counts, DescribePending(p))
	}
	awaited := strings.Join(counts, ", ")
	waiting := result.Expect(meta.DeploymentInUse, "Waiting for the invocations of %s%s", awaited, d.offerBackground())
	if overdue {
		waiting = result.Stall(meta.DeletionDrainOverdue,
			"Invocations of %s outlast the timeout of %v%s. To end the drain, cancel them, or %s",
			awaited, d.deadline.Sub(d.started), d.offerBackground(), d.howToSet(v1beta1.DeleteForce))
	}
	// The observer enqueues the object, so this timer only paces the error metric.
	pace := min(max(d.now.Sub(d.started)/4, 30*time.Second), 5*time.Minute)
	return waiting.RequeueAfter(pace).WithErrorMetric()
}

// awaitSuccessor reports a version that serves until another RestateDeployment does.
func (d Deletion) awaitSuccessor(status *v1beta1.DeletionStatus, verdict Verdict) result.Result {
	awaited := verdict.Version + ": " + verdict.Message
	if d.now.Before(d.deadline) {
		return result.Expect(meta.DeploymentInUse, "%s%s", awaited, d.offerBackground()).RequeueAfter(blockedRecheck)
	}
	status.Phase = v1beta1.DeletionOverdue
	return result.Stall(meta.DeletionDrainOverdue,
		"%s. That has outlasted the timeout of %v, and its status says why%s. To leave the service unserved, %s",
		awaited, d.deadline.Sub(d.started), d.offerBackground(), d.howToSet(v1beta1.DeleteForce),
	).RequeueAfter(blockedRecheck)
}

// Pending counts the invocations of a version that has some.
func (v OldVersion) Pending() v1beta1.PendingInvocations {
	work := v.Work()
	return v1beta1.PendingInvocations{
		Version: v.Name, DeploymentID: v.Registrations[len(v.Registrations)-1].ID,
		Pinned: work.Pinned, Unpinned: work.Total() - work.Pinned,
	}
}

// DescribePending puts a count in words.
func DescribePending(p v1beta1.PendingInvocations) string {
	return fmt.Sprintf("%s (%d pinned, %d unpinned)", p.Version, p.Pinned, p.Unpinned)
}
