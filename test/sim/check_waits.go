package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/reconciler"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
)

// shortDeadline lets a few steps each run into their deadline within the grace of a promise. Objects then stall
// and recover all the time, which also shows that stalling changes nothing but status.
const shortDeadline = "spec: {progressDeadlineSeconds: 40}"

// notePodReady remembers the kind of progress that can keep an object Reconciling for longer than its deadline.
func (w *world) notePodReady(change kubemodel.Change) {
	after, isPod := change.After.(*corev1.Pod)
	before, existed := change.Before.(*corev1.Pod)
	if isPod && existed && kubemodel.IsReady(after) && !kubemodel.IsReady(before) {
		w.ledger.podReadyAt[after.Namespace] = time.Now()
	}
}

// endlessWait complains of an object that is Reconciling, unless one of its pods has just become ready.
func (w *world) endlessWait(object reconciler.Object, namespace string) string {
	const checkInterval = 10 * time.Second
	if !conditions.IsTrue(object, meta.ReconcilingCondition) || time.Since(w.ledger.podReadyAt[namespace]) <= checkInterval {
		return ""
	}
	return fmt.Sprintf("%s is still Reconciling. %s", object.GetName(), verdictOf(object))
}

func (a *app) endlessWait() string {
	d := a.active()
	if d == nil || isAskedFor(d) {
		return ""
	}
	return a.world.endlessWait(d, a.namespace)
}

// isAskedFor reports whether a deployment waits for an approval, an analysis or a drain whose time is not up.
func isAskedFor(d *v1beta1.RestateDeployment) bool {
	status := d.Status
	switch meta.Reason(conditions.GetReason(d, meta.ReadyCondition)) {
	case meta.AwaitingApproval:
		return slices.ContainsFunc(d.Spec.Rollout.Gates, func(gate v1beta1.Gate) bool { return gate.Approval != nil })
	case meta.Analyzing:
		return status.Rollout != nil && status.Rollout.Until != nil && time.Now().Before(status.Rollout.Until.Time)
	case meta.DeploymentInUse:
		return time.Now().Before(d.DeletionTimestamp.Add(d.Spec.Restate.Drain.Timeout()))
	case meta.DeploymentDraining:
		return slices.ContainsFunc(status.Versions, func(v v1beta1.VersionStatus) bool {
			return v.RemoveAt != nil && time.Now().Before(v.RemoveAt.Time)
		})
	default:
		return false
	}
}

func (c *clusterRepo) endlessWait() string {
	if stored := c.stored(); stored != nil && !meta.Suspended(stored) {
		return c.world.endlessWait(stored, clusterName)
	}
	return ""
}

// waitsForPods are the reasons with which a pod that does not run stalls an object.
var waitsForPods = []meta.Reason{
	meta.ProgressDeadlineExceeded, meta.ReplicaSetPodNotReady, meta.StatefulSetPodNotReady, meta.StatefulSetRolling,
	meta.ProvisioningPodNotRunning, meta.ProvisioningFailed, meta.NodesNotServing, meta.RollStopped,
}

// stallWithoutCause complains of a stall that names none of the pods which cannot start.
func stallWithoutCause(object reconciler.Object, pods []*corev1.Pod) string {
	stalled := conditions.Get(object, meta.StalledCondition)
	if stalled == nil || !slices.Contains(waitsForPods, meta.Reason(stalled.Reason)) {
		return ""
	}
	var unnamed string
	for _, pod := range pods {
		cause := kubemodel.WaitingReason(pod)
		if cause == "" || cause == "ContainerCreating" {
			continue
		}
		cause = strings.Replace(cause, "ImagePullBackOff", "ErrImagePull", 1)
		if strings.Contains(stalled.Message, pod.Name) && strings.Contains(stalled.Message, cause) {
			return ""
		}
		unnamed = fmt.Sprintf("%s is in %s. %s", pod.Name, cause, verdictOf(object))
	}
	return unnamed
}

func (a *app) stallWithoutCause() string {
	d := a.active()
	if d == nil {
		return ""
	}
	pods := slices.DeleteFunc(kubemodel.List[corev1.Pod](a.api, a.namespace), func(pod *corev1.Pod) bool {
		version := pod.OwnerReferences
		return len(version) == 0 || !strings.Contains(conditions.GetMessage(d, meta.ReadyCondition), version[0].Name)
	})
	return stallWithoutCause(d, pods)
}

func (c *clusterRepo) stallWithoutCause() string {
	if stored := c.stored(); stored != nil && !meta.Suspended(stored) {
		return stallWithoutCause(stored, kubemodel.List[corev1.Pod](c.api, clusterName))
	}
	return ""
}
