package rollout

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// Plan is the decision of one reconcile.
type Plan struct {
	// Questions, if there are any, must be answered first. The plan is then made again.
	Questions []Question
	// Tasks are carried out in order.
	Tasks []Task
	// Scans says for each Restate that is still of interest which versions need scans, and for what.
	Scans map[ServerID]restate.Needs
	// NextMove is when invocations may next be moved.
	NextMove time.Time

	// The rest is for Report, and holds if every task succeeds.
	result   result.Result
	status   v1beta1.RestateDeploymentStatus
	versions []versionPlan
	// deletion is set while a deletion drains.
	deletion *Deletion
}

// versionPlan is what becomes of one version.
type versionPlan struct {
	Version
	// verdict is empty for the current version.
	verdict Verdict
	// replicas is the pod count that its workload is to have.
	replicas   int32
	warnings   []warning
	podTrouble diagnose.Cause
}

// Task is a list of actions that ends at the first failure. Tasks that do not depend on it still run, so
// that the trouble of one version does not hold up another.
type Task struct {
	Purpose Purpose
	// Version is the one that the task is about, if any.
	Version string
	// Group, if set, makes the task depend on the earlier tasks of that group.
	Group string
	// After, if set, makes the task depend on another group too.
	After   string
	Actions action.List
	// Err, if set, is why the actions could not be worked out. It counts as the task's failure.
	Err error
}

// Purpose says what the failure of a task means.
type Purpose int

// The values of Purpose. Only a failure of the first two makes the object unready. Any other is a warning.
const (
	// ForCommit carries out the spec.
	ForCommit Purpose = iota
	// ForRouting registers the current version.
	ForRouting
	// ForUpkeep keeps a version's children running and owned.
	ForUpkeep
	// ForNotes writes annotations and events that nothing waits for.
	ForNotes
	ForRemoval
	ForAutoscaling
	ForLatestService
	ForMoving
)

// Failure is a task that has not been carried out.
type Failure struct {
	Task
	// Err is nil if it was skipped, because a task that it depends on has failed.
	Err error
}

// CarryOut passes the actions of each task to act, in order. It returns the tasks that have failed, and those
// that it has skipped because they depend on one of those.
func CarryOut(all []Task, act func(action.List) error) []Failure {
	var failures []Failure
	failedGroups := sets.New[string]()
	for _, task := range all {
		failure := Failure{Task: task}
		switch {
		case failedGroups.HasAny(task.Group, task.After):
		case task.Err != nil:
			failure.Err = task.Err
		default:
			failure.Err = act(task.Actions)
			if failure.Err == nil {
				continue
			}
		}
		failures = append(failures, failure)
		if task.Group != "" {
			failedGroups.Insert(task.Group)
		}
	}
	return failures
}

// recordGroup is the group of the task that writes a version's record.
func recordGroup(v Version) string { return "record of " + v.Name() }

// AdminError is a failed call to a Restate.
type AdminError struct {
	Server ServerID
	Action action.Action
	Err    error
}

func (e *AdminError) Error() string { return e.Err.Error() }

func (e *AdminError) Unwrap() error { return e.Err }

// tasks leaves out those that have nothing to do.
func tasks(all ...Task) []Task {
	var needed []Task
	for _, task := range all {
		if len(task.Actions) > 0 || task.Err != nil {
			needed = append(needed, task)
		}
	}
	return needed
}
