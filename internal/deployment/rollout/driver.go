package rollout

import (
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
)

// workloadDriver is the way in which a version runs. One lifecycle serves ReplicaSets and Knative.
type workloadDriver interface {
	mode() v1beta1.DeploymentMode
	// describe fills in the record of a workload that has none.
	describe(record *v1alpha1.RestateVersion, workload kube.Object) error
	looksRetired(workload kube.Object, now time.Time) bool

	// url returns where a Restate is to call a version, or "" if that is not known yet.
	url(seen Observed, v Version, server Server) (string, error)
	// expectedURL is url for a version of which only the record is at hand.
	expectedURL(seen Observed, record *v1alpha1.RestateVersion, server Server) string
	// localURL returns where pods in the cluster reach a version that is ready.
	localURL(seen Observed, v Version) (string, error)

	// isObservable reports whether the workload's status can say how the current version is doing.
	isObservable(seen Observed, v Version) bool
	pods(seen Observed, v Version, desired int32) podStatus
	// runsPods returns what runs the version's pods, if anything does, and whether some of those are not ready.
	runsPods(v Version) (workload diagnose.Workload, isLacking bool)
	// hasReadyPod reports whether a call to an old version would reach a pod.
	hasReadyPod(v Version) bool

	// runCurrent makes the version match the spec.
	runCurrent(seen Observed, v Version) []Task
	// runOld keeps an old version running, and rebuilds what was deleted.
	runOld(seen Observed, v Version, verdict Verdict) []Task
	// keep looks after an old version's children without starting or stopping pods.
	keep(seen Observed, v Version) []Task
	stop(seen Observed, v Version, verdict Verdict) []Task
	// noteRecord puts Restate's id and a summary of the record on the version's children.
	noteRecord(seen Observed, v Version) action.List
	propagation() metav1.DeletionPropagation
}

func driverFor(v Version) workloadDriver {
	if v.isKnative() {
		return knative{}
	}
	return replicaSets{}
}

func driverOf(workload kube.Object) workloadDriver {
	if _, isReplicaSet := workload.(*appsv1.ReplicaSet); isReplicaSet {
		return replicaSets{}
	}
	return knative{}
}

// workloadTask is a task that waits for the write of the version's record, and that a registration waits for.
func workloadTask(seen Observed, v Version, actions action.List, err error) Task {
	task := Task{
		Purpose: ForUpkeep, Version: v.Name(), Group: v.Name(), After: recordGroup(v), Actions: actions, Err: err,
	}
	if v.Name() == seen.Current.Name {
		task.Purpose = ForCommit
	}
	return task
}

// parentFor returns the deployment from which to build one of a version's children. Only the current
// version follows the deployment's labels and annotations. An old one keeps those that it was given.
func parentFor(seen Observed, v Version, child kube.Object) *v1beta1.RestateDeployment {
	if v.Name() == seen.Current.Name || child == nil {
		return seen.Deployment
	}
	labels, annotations := kube.OwnKeys(child)
	frozen := *seen.Deployment
	frozen.Labels, frozen.Annotations = pick(child.GetLabels(), labels), pick(child.GetAnnotations(), annotations)
	return &frozen
}

func pick(all map[string]string, keys []string) map[string]string {
	picked := maps.Clone(all)
	maps.DeleteFunc(picked, func(key, _ string) bool { return !slices.Contains(keys, key) })
	return picked
}

// recordNotes returns the annotations that a version's workload gets from its record.
func recordNotes(v Version) map[string]string {
	notes := map[string]string{meta.DeploymentIDAnnotation: v.ID(), meta.RecordAnnotation: summarize(v)}
	maps.DeleteFunc(notes, func(_, value string) bool { return value == "" })
	return notes
}

// announceRebuild follows the creation of a workload.
func announceRebuild(v Version, kind string) action.List {
	if v.ID() == "" {
		return nil
	}
	return action.List{action.Normal(meta.VersionRestored, "Rebuilt the deleted %s %s from its record", kind, v.Name())}
}
