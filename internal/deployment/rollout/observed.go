// Package rollout decides what happens to the versions of a RestateDeployment.
//
// Decide and DecideDeletion take what was observed and return a Plan. Report takes the plan and what has
// failed of it, and returns the status. None of them holds a client. Each rule that they use, such as
// Route, NextGate, NextAnalysis, Drain.Decide and NextMove, is a function with a table test of its own.
package rollout

import (
	"cmp"
	"slices"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/restate"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
)

// Observed is all that one reconcile knows. Its objects are shared with the cache, and never changed.
type Observed struct {
	Deployment *v1beta1.RestateDeployment
	// InBackground is true if that is a stand-in, because the RestateDeployment has gone and left its versions to drain.
	InBackground bool
	Now          time.Time
	ClusterDNS   string

	// Servers are the Restates that the spec or a record names. The spec's comes first.
	Servers []Server
	// Versions are newest first.
	Versions []Version
	// Desired and Current are empty in a deletion.
	Desired Desired
	Current Current

	// Backups are all RestateBackups. They are read only if there is an old version that one might need.
	Backups []*v1alpha1.RestateBackup

	Jobs []*batchv1.Job
	// LatestService is the Service NAME-latest, or nil.
	LatestService *corev1.Service
	// SameHash holds the ReplicaSets in the namespace whose hash is that of the current version.
	SameHash []*appsv1.ReplicaSet
	// NamespaceGoing is read only in a deletion, or if versions have vanished.
	NamespaceGoing bool

	// Receipts and Offers are by version. NextMove is when invocations may next be moved. A crash loses all three.
	Receipts map[string]Receipt
	Offers   map[string]Offer
	NextMove time.Time

	Answers Answers
}

// Desired is the version that the spec describes.
type Desired struct {
	// Record is the one that a new version would get. It is nil if Err is set.
	Record   *v1alpha1.RestateVersion
	Snapshot build.Snapshot
	Err      error
	// NameTakenBy is another's object that has the name of a new version, or nil.
	NameTakenBy kube.Object

	origin   origin
	template build.Template
}

// Current is the version that is to get new invocations: the spec's, or the one before it if the spec's
// has failed its analysis. Name is empty while that version has no record.
type Current struct {
	Name string
	// Rejected names the spec's version if that has failed its analysis.
	Rejected string
	// URL is where Restate is to call it. It is empty until that is known, and if Err is set.
	URL string
	Err error
	// Facts are what the spec's Restate says of that URL.
	Facts restate.Facts
}

// Receipt is what Restate has answered to a registration, until the record has it.
type Receipt struct {
	restate.Registered
	// Superseded is the id that a rollback has taken the services from, or "".
	Superseded string
}

// ServerID is a position in Observed.Servers.
type ServerID int

// SpecServer is the Restate that the spec names.
const SpecServer ServerID = 0

// Server is one Restate, as an endpoint names it.
type Server struct {
	Endpoint v1beta1.Endpoint
	// Err is why it cannot be called.
	Err error
	// Cluster and Cloud are set if the endpoint names one that exists.
	Cluster *v1.RestateCluster
	Cloud   *urls.Cloud
	Sharing Sharing
}

func (s Server) String() string { return urls.Describe(s.Endpoint) }

// Registration is what was observed of a version in one Restate.
type Registration struct {
	restate.Facts
	Server ServerID
	// Endpoint names that Restate for people.
	Endpoint    string
	ServerState ServerState
	// AtSpecServer is what the spec's Restate says of the id, if this is another Restate.
	AtSpecServer restate.Facts
}

// Version is what was observed of one version.
type Version struct {
	// Stored is its record in Kubernetes, or nil.
	Stored *v1alpha1.RestateVersion
	// Record is the record as it should be. It begins as Stored, or as what could be recovered.
	Record *v1alpha1.RestateVersion
	// Registrations match those of Record, in their order.
	Registrations []Registration

	// Workload is its ReplicaSet or Configuration, and Frontend its Service or Route. Any of these may be nil.
	Workload, Frontend, Autoscaler kube.Object
	// Revision is the one that Knative has created last.
	Revision kube.Object
	// Copies are its ConfigMaps and Secrets.
	Copies []kube.Object
}

// Name returns the name of the version's record and of its workload.
func (v Version) Name() string { return v.Record.Name }

// State returns the version's place in its lifecycle.
func (v Version) State() v1beta1.VersionState { return v.Record.Status.State }

// ID returns the version's newest deployment id, or "" if it has never been registered.
func (v Version) ID() string {
	var id string
	for _, entry := range v.Record.Spec.Registrations {
		id = cmp.Or(entry.DeploymentID, id)
	}
	return id
}

// Replicas returns the pod count that its ReplicaSet asks for.
func (v Version) Replicas() int32 {
	if replicaSet, ok := v.Workload.(*appsv1.ReplicaSet); ok {
		return *replicaSet.Spec.Replicas
	}
	return 0
}

func (v Version) isKnative() bool { return v.Record.Spec.Mode == v1beta1.KnativeMode }

// EntryAt returns the position of its registration with a Restate under a URL, or -1.
func (v Version) EntryAt(server ServerID, url string) int {
	for i, entry := range v.Record.Spec.Registrations {
		if v.Registrations[i].Server == server && (entry.URL == url || entry.URL == "") {
			return i
		}
	}
	return -1
}

// withRecord returns the version with a changed copy of its record.
func (v Version) withRecord(change func(*v1alpha1.RestateVersion)) Version {
	// The workload is large, and is only ever replaced.
	changed := *v.Record
	changed.Status = *v.Record.Status.DeepCopy()
	changed.Spec.Registrations = slices.Clone(v.Record.Spec.Registrations)
	change(&changed)
	v.Record = &changed
	return v
}

func (v Version) withState(state v1beta1.VersionState, now time.Time) Version {
	if v.State() == state {
		return v
	}
	return v.withRecord(func(record *v1alpha1.RestateVersion) {
		record.Status.State, record.Status.Since = state, metav1.NewTime(now)
	})
}

// Find returns a version by its name.
func (o Observed) Find(name string) (Version, bool) {
	at := slices.IndexFunc(o.Versions, func(v Version) bool { return v.Name() == name })
	if at < 0 {
		return Version{}, false
	}
	return o.Versions[at], true
}

// with returns the observation with one version replaced, so that a later step sees what an earlier one has decided.
func (o Observed) with(changed Version) Observed {
	o.Versions = slices.Clone(o.Versions)
	at := slices.IndexFunc(o.Versions, func(v Version) bool { return v.Name() == changed.Name() })
	o.Versions[at] = changed
	return o
}

func (o Observed) deleting() bool { return o.Deployment.DeletionTimestamp != nil }

// newGeneration reports whether status does not describe this spec yet. Advice about a spec is given
// only then, so that a restart does not repeat it.
func (o Observed) newGeneration() bool {
	return o.Deployment.Status.ObservedGeneration != o.Deployment.Generation
}

// storedReason returns the reason of the Ready condition, if that is about the present spec.
func (o Observed) storedReason() meta.Reason {
	if o.newGeneration() {
		return ""
	}
	return meta.Reason(conditions.GetReason(o.Deployment, meta.ReadyCondition))
}
