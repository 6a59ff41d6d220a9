package rollout

import (
	"maps"

	"github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// Question asks for something that costs a request, and that most reconciles do not need. A decision
// returns one in place of reading it, and is made again once the observation has the answer.
type Question interface{ isQuestion() }

// AskPods reads why the pods of a ReplicaSet, a Revision or a Job do not run.
type AskPods struct{ diagnose.Workload }

// AskConfig asks whether a ConfigMap exists.
type AskConfig struct{ Config build.Config }

// AskServices reads the services that a rollback to a version would take, just before it does.
type AskServices struct {
	Version string
	Server  ServerID
	Routes  []restate.Route
	// Foreign are those of the routes that lead to no version of this deployment.
	Foreign []restate.Route
}

// AskInvocations reads the invocations of a version that are being moved, and finds more to move.
type AskInvocations struct {
	Version string
	Server  ServerID
	// Deployment is the id that they leave.
	Deployment string
	Noted      []string
	// Wanted is how many waiting invocations of Services to find.
	Wanted   int
	Services []string
}

// AskQuery runs the query of an analysis's check.
type AskQuery struct {
	Key        ReadingKey
	Earlier    Reading
	URL, Query string
}

// AskUncachedVersions asks the API server for a version that the cache does not show.
type AskUncachedVersions struct{}

func (AskPods) isQuestion()             {}
func (AskConfig) isQuestion()           {}
func (AskServices) isQuestion()         {}
func (AskInvocations) isQuestion()      {}
func (AskQuery) isQuestion()            {}
func (AskUncachedVersions) isQuestion() {}

// Answers has an entry for each question that was asked.
type Answers struct {
	// Pods are by the name of their workload.
	Pods map[string]diagnose.Evidence
	// ConfigLost is true of each ConfigMap that is known not to exist.
	ConfigLost map[build.Config]bool
	// Services and Invocations are by version.
	Services    map[string]ServicesAnswer
	Invocations map[string]InvocationsAnswer
	// Readings are kept from one reconcile to the next, since a query has a pace of its own.
	Readings map[ReadingKey]Reading
	// CacheIsComplete is true once the API server has confirmed that the cache shows every version.
	CacheIsComplete bool
}

// Clone returns a copy to which more answers can be added.
func (a Answers) Clone() Answers {
	a.Pods, a.ConfigLost = cloneMap(a.Pods), cloneMap(a.ConfigLost)
	a.Services, a.Invocations = cloneMap(a.Services), cloneMap(a.Invocations)
	a.Readings = cloneMap(a.Readings)
	return a
}

// cloneMap never returns nil, as maps.Clone can.
func cloneMap[K comparable, V any](original map[K]V) map[K]V { return maps.Collect(maps.All(original)) }

// ServicesAnswer answers AskServices.
type ServicesAnswer struct {
	Services []restate.Service
	// Holders names, by deployment id, the other RestateDeployments that foreign routes lead to. It
	// leaves out those that are being deleted.
	Holders map[string]string
	Err     error
}

// InvocationsAnswer answers AskInvocations.
type InvocationsAnswer struct {
	Noted, Waiting []restate.Invocation
	Err            error
}
