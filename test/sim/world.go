// Package sim runs the operator's real controllers against models of Kubernetes and Restate, on a fake
// clock, through random stories. It checks the invariants of docs/architecture.md after each step.
package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/backup"
	"github.com/restate-gitops/restate-operator/test/sim/engine"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
	"github.com/restate-gitops/restate-operator/test/sim/restatemodel"
)

const (
	operatorNamespace = "restate-operator"
	clusterName       = "restate"
	cloudName         = "cloud"
	// failingJob is the image of a gate that fails.
	failingJob = "check:fails"
)

// world is everything around the operator during one run.
type world struct {
	engine *engine.Engine
	api    *kubemodel.Server
	// nodes run the RestateCluster. external is a Restate at a URL, and cloud one in Restate Cloud.
	nodes           *restatemodel.Nodes
	external, cloud *restatemodel.Server
	// snapshotter cuts snapshots of the nodes' volumes into storage.
	snapshotter *kubemodel.Snapshotter
	storage     *storage
	// backups are by the name of their Restate.
	backups map[string]restatemodel.Data
	// restoredAt is when the last restore of a Restate is over.
	restoredAt time.Time

	// apps and cluster are what Git holds.
	apps    []*app
	cluster *clusterRepo

	operator *operator
	faults   faults
	ledger   ledger

	lastNumber int
	stats      Stats
	events     []*eventsv1.Event
	// verdicts are the conditions of each write of status, for a Scene.
	verdicts []metav1.Condition
	failure  *Failure
}

func newWorld(seed uint64, trace func(string)) *world {
	e := engine.New(seed)
	e.Trace = trace
	w := &world{engine: e, api: kubemodel.NewServer(e), backups: map[string]restatemodel.Data{}, ledger: newLedger()}
	w.external = &restatemodel.Server{Name: "external", Engine: e, World: w, IgnoresSubscriptionIDs: true}
	w.cloud = &restatemodel.Server{Name: cloudName, Engine: e, World: w}
	w.nodes = restatemodel.NewNodes(w.api, clusterName, w)
	w.nodes.OnProvision = w.checkProvisioning
	w.storage = &storage{world: w, stored: map[string]*storedSnapshot{}}
	w.snapshotter = kubemodel.NewSnapshotter(w.api, w.storage)
	class := &snapshotv1.VolumeSnapshotClass{}
	class.Name, class.Annotations = "standard", map[string]string{backup.DefaultClassAnnotation: "true"}
	utilruntime.Must(w.api.Create(kubemodel.User, class))
	w.apps = []*app{newApp(w, "a", "shop", "Cart"), newApp(w, "b", "team", "Mail")}
	w.cluster = newClusterRepo(w)

	api := w.api
	api.Admit, api.OnChange = w.admit, w.onChange
	api.Controllers = append(api.Controllers,
		api.SyncReplicaSets, api.SyncStatefulSets, api.SyncJobs, api.SyncKnative, api.SyncCloudIdentities,
		w.nodes.Sync, w.snapshotter.Sync, w.scheduleOverZones, kubemodel.NewNode(api, w.runContainer).Sync)
	w.createCloudEnvironment()

	e.Every(2*time.Second, "restate", w.stepRestates)
	e.Every(10*time.Second, "checks", w.checkPromises)
	w.startOperator()
	return w
}

// close stops the operator. A bubble ends only once all its goroutines have, and some first wait out a timeout.
func (w *world) close() {
	w.stopOperator()
	time.Sleep(10 * time.Minute)
}

func (w *world) stepRestates() {
	w.nodes.Sync()
	for _, a := range w.apps {
		a.sendTraffic()
	}
	for _, server := range w.restates() {
		server.Step()
	}
	for _, a := range w.apps {
		a.followTrial()
	}
}

func (w *world) createCloudEnvironment() {
	w.createNamespace(operatorNamespace)
	secret := &corev1.Secret{Data: map[string][]byte{"token": []byte("key")}}
	secret.Namespace, secret.Name = operatorNamespace, cloudName
	environment := &v1beta1.RestateCloudEnvironment{}
	environment.Name = cloudName
	spec := &environment.Spec
	spec.EnvironmentID, spec.Region, spec.SigningPublicKey = "env_1", "eu", "publickeyv1_key"
	spec.Authentication.Secret.Name, spec.Authentication.Secret.Key = secret.Name, "token"
	utilruntime.Must(w.api.Create(kubemodel.User, secret))
	utilruntime.Must(w.api.Create(kubemodel.User, environment))
}

func (w *world) createNamespace(name string) {
	err := w.api.Create(kubemodel.User, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	if !apierrors.IsAlreadyExists(err) {
		utilruntime.Must(err)
	}
}

func (w *world) namespaceIsGoing(name string) bool {
	namespace := kubemodel.Get[corev1.Namespace](w.api, "", name)
	return namespace == nil || namespace.DeletionTimestamp != nil
}

func (w *world) runContainer(pod *corev1.Pod) kubemodel.State {
	container := pod.Spec.Containers[0]
	switch {
	case kubemodel.ClaimOf(pod) != "":
		return w.nodes.Run(pod)
	case container.Name == "reset":
		return w.nodes.RunReset(pod)
	case container.Name == "restatectl":
		return w.nodes.RunControl(pod)
	case pod.Spec.RestartPolicy == corev1.RestartPolicyAlways:
		return kubemodel.Ready
	case container.Image == failingJob, pod.Namespace == clusterName && w.nodes.JobsFail.IsOpen():
		return kubemodel.Failed
	}
	return kubemodel.Succeeded
}

// restates returns each Restate that has data, whether or not it runs.
func (w *world) restates() []*restatemodel.Server {
	servers := []*restatemodel.Server{w.external, w.cloud}
	if cluster := w.nodes.Cluster(); cluster != nil {
		servers = append(servers, cluster.Server)
	}
	return servers
}

// restateNamed returns a Restate, or nil if it is the cluster and that has no data.
func (w *world) restateNamed(name string) *restatemodel.Server {
	servers := w.restates()
	if at := slices.IndexFunc(servers, func(s *restatemodel.Server) bool { return s.Name == name }); at >= 0 {
		return servers[at]
	}
	return nil
}

// resolve is the DNS for admin APIs.
func (w *world) resolve(host string) *restatemodel.Server {
	switch {
	case strings.HasSuffix(host, ".example"):
		return w.external
	case strings.HasSuffix(host, ".restate.cloud"):
		return w.cloud
	}
	return w.nodes.Admin()
}

// answers reports whether the operator can ask a Restate, which may be nil, about everything.
func (w *world) answers(server *restatemodel.Server) bool {
	return server != nil && server.Up() && (server.Name != clusterName || w.nodes.Admin() == server)
}

// NextNumber implements restatemodel.World.
func (w *world) NextNumber() int {
	w.lastNumber++
	return w.lastNumber
}

// Reach implements restatemodel.World.
func (w *world) Reach(url string) (restatemodel.Code, bool) {
	v := w.versionAt(url)
	if pod, serves := v.servingPod(); serves {
		return v.app.codeOf(pod.Containers[0].Image), true
	}
	return restatemodel.Code{}, false
}

func (w *world) onChange(change kubemodel.Change) {
	if w.engine.Trace != nil {
		w.traceChange(change)
	}
	if w.faults.crashesAtEachWrite && change.Actor == kubemodel.Operator {
		w.crashBeforeReply()
	}
	w.notePodReady(change)
	w.noteConditions(change)
	w.noteBackgroundDeletion(change)
	w.checkVersionChange(change)
	w.checkClusterChange(change)
	w.checkBackupChange(change)
	w.checkStatusChange(change)
}

// endStep counts a reconcile or an event of the story, and checks the promises.
func (w *world) endStep() {
	w.stats.Steps++
	w.checkPromises()
}

func (w *world) failed() bool { return w.failure != nil }

// failf ends the run with the first broken promise.
func (w *world) failf(promise Promise, format string, args ...any) {
	if w.failure == nil {
		w.failure = &Failure{Promise: promise, At: w.engine.Elapsed(), Detail: fmt.Sprintf(format, args...)}
		w.engine.Logf("BROKEN: %s: %s", promise, w.failure.Detail)
	}
}

// wait lets time pass, unless a promise is broken.
func (w *world) wait(duration time.Duration) { w.engine.Run(duration, w.failed) }

func isGoing(object client.Object) bool { return object.GetDeletionTimestamp() != nil }
