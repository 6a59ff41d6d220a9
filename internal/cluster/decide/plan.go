package decide

import (
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// Plan is the decision of one reconcile.
type Plan struct {
	// Question, if set, must be answered first. The plan is then made again.
	Question Question
	// Protection keeps the data from a deletion or a prune. Nothing else is done unless it succeeds.
	Protection action.List
	Actions    action.List
	// Growth resizes volumes, and discards claims that can never be bound. A refusal of that holds up nothing else.
	Growth action.List
	// Locations tells pods their zones, and Schedule creates and deletes RestateBackups. Both need permissions that
	// the operator may lack, so their failures hold up nothing else either.
	Locations, Schedule action.List
	// Kafka and Limits are calls to the admin API. Neither waits for the nodes to be whole, or holds them up.
	// Kafka has one list for each Kafka cluster, so that one which Restate refuses does not hold up the others.
	Kafka  []action.List
	Limits action.List

	// The rest is for Report, and holds if every action succeeds.
	result result.Result
	status v1.RestateClusterStatus
	// next is what the actions do to the nodes.
	next nodes.Action
	// admitsOperator is true if the actions include the NetworkPolicy that lets the operator ask the nodes.
	admitsOperator bool
}

// Failures has the error, if any, at which each of a plan's lists has ended.
type Failures struct{ Protection, Actions, Growth, Locations, Schedule, Kafka, Limits error }

// step is the decision about one part of the cluster. The later parts wait if its result blocks.
type step struct {
	actions  action.List
	result   result.Result
	question Question
}

func do(actions ...action.Action) step { return step{actions: actions} }

func blocked(cause result.Result, actions ...action.Action) step {
	return step{actions: actions, result: cause}
}

func ask(question Question) step { return step{question: question} }

func (s step) stops() bool { return s.question != nil || s.result.Blocks() }

// then adds the next part, unless this one stops.
func (s step) then(next func() step) step {
	if s.stops() {
		return s
	}
	following := next()
	following.actions = append(s.actions, following.actions...)
	return following
}

// Question asks for something that costs a request, and that most reconciles do not need. A decision
// returns one in place of reading it, and is made again once the observation has the answer.
type Question interface{ isQuestion() }

// AskJobPods reads the pods of a Job, and why they do not run.
type AskJobPods struct{ diagnose.Workload }

// AskConfigUsers lists the nodes' pods, and the revisions of their StatefulSet.
type AskConfigUsers struct{}

// AskHeld keeps the labels that tools have left on the live pod template, if removing them alone would
// restart the pods.
type AskHeld struct{ Desired *appsv1.StatefulSet }

// AskPreview asks the API server what it would make of a StatefulSet.
type AskPreview struct{ Desired *appsv1.StatefulSet }

func (AskJobPods) isQuestion()     {}
func (AskConfigUsers) isQuestion() {}
func (AskHeld) isQuestion()        {}
func (AskPreview) isQuestion()     {}

// Answers has an entry for each question that was asked.
type Answers struct {
	// JobPods are by Job.
	JobPods     map[string]diagnose.Evidence
	ConfigUsers *ConfigUsers
	Held        *DryRun
	// Previews are by the name of the StatefulSet.
	Previews map[string]DryRun
}

// Clone returns a copy to which more answers can be added.
func (a Answers) Clone() Answers {
	// maps.Clone would keep a nil map nil.
	a.JobPods, a.Previews = maps.Collect(maps.All(a.JobPods)), maps.Collect(maps.All(a.Previews))
	return a
}

// ConfigUsers answers AskConfigUsers.
type ConfigUsers struct {
	Pods      []corev1.Pod
	Revisions []appsv1.ControllerRevision
}

// DryRun is a StatefulSet as the API server would store it, or why it would not.
type DryRun struct {
	StatefulSet *appsv1.StatefulSet
	Err         error
}

// CallNodes carries out an action through a node's port. Of several pods, the first that succeeds is enough.
type CallNodes struct {
	nodes.Action
	Pods []string
	// Partitions and Copies are the cluster's sizes.
	Partitions int32
	Copies     restate.Replication
}

// NodeError is a failed CallNodes.
type NodeError struct{ Err error }

func (e *NodeError) Error() string { return e.Err.Error() }

func (e *NodeError) Unwrap() error { return e.Err }

// PostponeCanary notes when a canary that has failed may run again.
type PostponeCanary struct{ Retry CanaryRetry }

// NoteAttributes notes that the API server has accepted a claim's VolumeAttributesClass.
type NoteAttributes struct {
	Claim types.UID
	Class string
}

// Describe implements action.Action.
func (a NoteAttributes) Describe() string { return "note the attributes " + a.Class }

// Describe implements action.Action.
func (a CallNodes) Describe() string { return "call the nodes to " + string(a.Kind) }

// Describe implements action.Action.
func (PostponeCanary) Describe() string { return "postpone the canary" }
