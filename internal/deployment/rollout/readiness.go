package rollout

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// quietStart is how long a new version may wait for its pods before status says so.
const quietStart = 2 * time.Second

// podStatus is what status says of the current version's pods.
type podStatus struct {
	desired, existing, ready, available int32
	// readiness blocks until they can take traffic.
	readiness result.Result
	// knative is nil for a ReplicaSet. Its URL is empty until the Route is ready.
	knative *v1beta1.KnativeStatus
}

func (p podStatus) report(draft *v1beta1.RestateDeployment, now time.Time) {
	status := &draft.Status
	status.DesiredReplicas, status.Replicas = &p.desired, p.existing
	status.ReadyReplicas, status.AvailableReplicas = &p.ready, &p.available
	status.UnavailableReplicas = new(max(p.desired-p.available, 0))

	if p.knative != nil {
		reported := *p.knative
		if status.Knative != nil && status.Knative.ConfigurationName == reported.ConfigurationName {
			reported.URL = cmp.Or(reported.URL, status.Knative.URL)
		} else {
			status.DeploymentID = ""
		}
		status.Knative = &reported
	}

	condition := kube.Condition{
		Type: meta.PodsAvailableCondition, Holds: true, Reason: meta.Deployed,
		Message: "The current version has all its pods",
	}
	if p.readiness.Blocks() {
		condition.Holds, condition.Reason, condition.Message = false, p.readiness.Reason, p.readiness.Message
	}
	kube.SetCondition(draft, condition, now)
}

// podWait is the decision about the current version's pods.
type podWait struct {
	status podStatus
	check  podCheck
	// result blocks while the version is not to be registered.
	result result.Result
	// isDown is true if Restate has routed to the version, and none of its pods can take a call.
	isDown bool
}

// awaitPods blocks while the current version's pods are not ready, and stalls once that is overdue.
func awaitPods(seen Observed, v Version, pods podStatus) podWait {
	since := latest(v.Record.Status.Since.Time, unavailableSince(seen))
	wait := podWait{status: pods, check: checkPods(seen, v, seen.Now.Sub(since))}
	trouble, isLatest := wait.check.trouble, v.State() == v1beta1.VersionLatest
	if trouble.Found() {
		// The counts and their reasons change with each restart of a container, and status must not follow that.
		stored := conditions.GetMessage(seen.Deployment, meta.PodsAvailableCondition)
		wait.status.readiness = result.Wait(reasonOf(v, trouble), "%s", trouble.Describe(stored))
		wait.isDown = isLatest && !wait.check.hasHealthyPod
	}
	readiness, moment := wait.status.readiness, v.Record.Spec.CreatedAt.Add(quietStart).Sub(seen.Now)

	switch {
	case !v.isKnative() && pods.desired == 0:
		wait.result = result.Wait(meta.NoReplicas,
			"%s has no pods, because spec.replicas is 0, so Restate cannot discover its services. "+
				"Raise spec.replicas, and it will be registered", v.Name())
	case !readiness.Blocks(), isLatest && !v.isKnative() && !wait.isDown:
		// A ReplicaSet that serves stays ready while its pods are replaced or scaled.
		wait.result = readiness
	case trouble.IsPermanent() && !wait.check.isRemembered:
		wait.result = result.Stall(meta.InvalidSpec, "%s", readiness.Message)
	case moment > 0:
		// Most pods are ready in moments. Until status moves, its generation already says "in progress".
		wait.result = result.KeepStatus().RequeueAfter(moment)
	default:
		if wait.isDown {
			// It may have served for long with a pod too few, and that time does not count.
			since = latest(since, unreadySince(seen))
		}
		wait.result = atDeadline(seen, v, readiness, since, trouble.Found() && !wait.check.isRemembered)
	}
	return wait
}

func reasonOf(v Version, trouble diagnose.Trouble) meta.Reason {
	switch {
	case v.isKnative():
		return meta.ConfigurationNotReady
	case trouble.Cause == diagnose.Refused:
		return meta.ReplicaSetScaling
	}
	return meta.ReplicaSetPodNotReady
}

// atDeadline stalls a wait for pods that has lasted too long. Its start is in status and in the record, so it
// outlasts a restart of the operator.
func atDeadline(seen Observed, v Version, waiting result.Result, since time.Time, hasCause bool) result.Result {
	deadline := seen.Deployment.Spec.ProgressDeadline()
	if left := since.Add(deadline).Sub(seen.Now); left > 0 {
		return waiting.RequeueAfter(left)
	}
	stalled := result.Stall(meta.ProgressDeadlineExceeded,
		"%s did not get ready within %v. %s", v.Name(), deadline, waiting.Message)
	stalled.Overdue = true
	if !hasCause && seen.storedReason() == meta.ProgressDeadlineExceeded {
		// A pod that has just replaced another shows no cause yet.
		stalled.Message = conditions.GetMessage(seen.Deployment, meta.ReadyCondition)
	}
	return stalled
}

// Attempt identifies what a deployment is to reach, for its progress deadline. Scaling changes nothing about that,
// or an autoscaler would put the deadline off for ever.
func Attempt(d *v1beta1.RestateDeployment) string {
	spec := d.Spec
	// The pod spec is large, and is JSON already.
	spec.Replicas, spec.Template.Spec.Raw = nil, nil
	encoded, _ := json.Marshal(spec) // It was decoded from JSON.
	var newest string
	if len(d.Status.Versions) > 0 {
		newest = d.Status.Versions[0].Name
	}
	return fmt.Sprint(crc32.ChecksumIEEE(encoded), crc32.ChecksumIEEE(d.Spec.Template.Spec.Raw), newest,
		d.DeletionTimestamp != nil)
}

// unavailableSince returns when pods that are not available now were first seen so.
func unavailableSince(seen Observed) time.Time { return falseSince(seen, meta.PodsAvailableCondition) }

func unreadySince(seen Observed) time.Time { return falseSince(seen, meta.ReadyCondition) }

// falseSince returns now for a condition that is not false yet.
func falseSince(seen Observed, conditionType string) time.Time {
	if conditions.IsFalse(seen.Deployment, conditionType) {
		return conditions.GetLastTransitionTime(seen.Deployment, conditionType).Time
	}
	return seen.Now
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// ReplicaSetReadiness blocks until a ReplicaSet has the desired pods, all available.
func ReplicaSetReadiness(replicaSet *appsv1.ReplicaSet, desired int32) result.Result {
	name, status := replicaSet.Name, replicaSet.Status
	switch {
	case status.ObservedGeneration == 0 && status.Replicas == 0:
		return result.Wait(meta.ReplicaSetNoStatus,
			"ReplicaSet %s has no status yet. If that lasts, check that Kubernetes' controller manager runs", name)
	case status.Replicas != desired:
		return result.Wait(meta.ReplicaSetScaling, "ReplicaSet %s has %d pods instead of %d",
			name, status.Replicas, desired)
	case status.ReadyReplicas < desired:
		return result.Wait(meta.ReplicaSetPodNotReady, "%d of %d pods of %s are ready",
			status.ReadyReplicas, desired, name)
	case status.AvailableReplicas < desired:
		return result.Wait(meta.ReplicaSetPodNotAvailable, "%d of %d pods of %s have been ready for minReadySeconds",
			status.AvailableReplicas, desired, name)
	}
	return result.Result{}
}
