package sim

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/reconciler"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
	"github.com/restate-gitops/restate-operator/test/sim/restatemodel"
)

// Scene is a world in which a test tells a story of its own: one that random stories seldom tell, or whose
// messages matter. The promises are checked as in any other story.
type Scene struct {
	*testing.T
	world *world
	// A is the RestateDeployment shop/a with the service Cart, and B is team/b with the service Mail.
	A, B App
	// Cluster is the RestateCluster restate.
	Cluster Cluster
}

// Play runs a script in a world that has nothing but the operator and a RestateCloudEnvironment.
func Play(t *testing.T, script func(*Scene)) {
	t.Helper()
	prepare()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(1, tracer())
		defer w.close()
		s := &Scene{T: t, world: w}
		s.A, s.B, s.Cluster = App{s, w.apps[0]}, App{s, w.apps[1]}, Cluster{s, w.cluster}
		script(s)
	})
}

// Wait lets time pass.
func (s *Scene) Wait(duration time.Duration) {
	s.Helper()
	s.world.ledger.lastEvent = time.Now()
	s.world.api.SyncIn(100 * time.Millisecond)
	s.world.wait(duration)
	if failure := s.world.failure; failure != nil {
		s.Fatalf("The promise that %s is broken: %s", failure.Promise, failure.Detail)
	}
}

// Said returns the messages of all conditions and events so far that have a reason.
func (s *Scene) Said(reason meta.Reason) []string {
	var messages []string
	for _, condition := range s.world.verdicts {
		if condition.Reason == string(reason) {
			messages = append(messages, condition.Message)
		}
	}
	for _, event := range s.world.events {
		if event.Reason == string(reason) {
			messages = append(messages, event.Note)
		}
	}
	return messages
}

// ExpectSaid fails the test unless some condition or event has had a reason, with some words in its message.
func (s *Scene) ExpectSaid(reason meta.Reason, words string) {
	s.Helper()
	said := s.Said(reason)
	if !slices.ContainsFunc(said, func(message string) bool { return strings.Contains(message, words) }) {
		s.Errorf("no %s says %q: %q", reason, words, said)
	}
}

// Stalls returns the message of each Stalled condition so far.
func (s *Scene) Stalls() []string {
	var messages []string
	for _, condition := range s.world.verdicts {
		if condition.Type == meta.StalledCondition {
			messages = append(messages, condition.Message)
		}
	}
	return messages
}

// RestartOperator crashes the operator, and waits until the next one has settled.
func (s *Scene) RestartOperator() {
	s.Helper()
	s.world.crash(s.world.operator, restartDelay)
	s.Wait(time.Minute)
}

// BlockNodePort drops the packets to the nodes' port 5122 for some time.
func (s *Scene) BlockNodePort(duration time.Duration) { s.world.nodes.PortBlocked.Open(duration) }

// FailJobs makes the cluster's Jobs fail for some time.
func (s *Scene) FailJobs(duration time.Duration) { s.world.nodes.JobsFail.Open(duration) }

func (w *world) noteConditions(change kubemodel.Change) {
	if object, hasConditions := change.After.(reconciler.Object); hasConditions && change.Actor == kubemodel.Operator {
		w.verdicts = append(w.verdicts, object.GetConditions()...)
	}
	if record, isRecord := change.After.(*v1alpha1.RestateVersion); isRecord && record.Status.Deletion != nil {
		w.verdicts = append(w.verdicts, record.Status.Deletion.Conditions...)
	}
}

// await waits until an object's Ready condition has a reason for its present spec, and returns its message.
func (s *Scene) await(read func() conditions.Getter, reason meta.Reason) string {
	s.Helper()
	for deadline := time.Now().Add(settlingTime); ; s.Wait(time.Second) {
		object := read()
		ready := conditions.Get(object, meta.ReadyCondition)
		if ready != nil && ready.Reason == string(reason) && ready.ObservedGeneration == object.GetGeneration() {
			return ready.Message
		}
		if time.Now().After(deadline) {
			s.Fatalf("%s has the condition %+v, and not the reason %s", object.GetName(), ready, reason)
		}
	}
}

// App is a RestateDeployment in a Scene. Its first commit creates it.
type App struct {
	scene *Scene
	app   *app
}

// RivalImage offers the services of both apps.
const RivalImage = rivalImage

// Commit applies the manifest under merge patches in YAML.
func (a App) Commit(patches ...string) { a.app.commit(patches...) }

// CommitImage changes the image.
func (a App) CommitImage(image string) { a.Commit(withImage(image)) }

// CommitRegister replaces spec.restate.register.
func (a App) CommitRegister(endpoint string) { a.Commit(registerWith(endpoint)...) }

// Get returns the RestateDeployment, or nil.
func (a App) Get() *v1beta1.RestateDeployment { return a.app.stored() }

// Await waits until the Ready condition has a reason, and returns its message.
func (a App) Await(reason meta.Reason) string {
	a.scene.Helper()
	return a.scene.await(func() conditions.Getter { return a.Get() }, reason)
}

// Delete deletes the RestateDeployment.
func (a App) Delete() {
	a.app.api.Delete(kubemodel.User, a.Get(), metav1.DeletePropagationBackground)
}

// DeleteNamespace deletes the app's namespace.
func (a App) DeleteNamespace() { a.app.deleteNamespace() }

// Annotate sets an annotation, as the plugin does.
func (a App) Annotate(key, value string) { a.app.annotate(key, value) }

// LoseRecords deletes the app's RestateVersions.
func (a App) LoseRecords() {
	for _, record := range a.Records() {
		a.app.api.Delete(kubemodel.User, record, metav1.DeletePropagationOrphan)
	}
}

// Hold pins an invocation to the latest version, until Release.
func (a App) Hold() {
	a.app.home(a.Get()).Invoke(restatemodel.Call{Service: a.app.service, Sleep: 30 * 24 * time.Hour})
	a.scene.Wait(5 * time.Second)
}

// Release lets the held invocations finish.
func (a App) Release() { a.app.wakeInvocations() }

// Records returns the app's RestateVersions.
func (a App) Records() []*v1alpha1.RestateVersion { return a.app.records() }

// SetBackgroundPolicy changes the policy of a background deletion in one record.
func (a App) SetBackgroundPolicy(policy v1beta1.DeletePolicy) { a.app.setBackgroundPolicy(policy) }

// RemoveOneMark gives one record the spec that it had before its background deletion, as a restore could.
func (a App) RemoveOneMark() {
	kubemodel.Edit(a.app.api, a.Records()[0], func(record *v1alpha1.RestateVersion) { record.Spec.Deletion = nil })
}

// RemoveAllMarks is what a person does who wants to stop a drain, and does not know of its finalizer.
func (a App) RemoveAllMarks() {
	for _, record := range a.Records() {
		kubemodel.Edit(a.app.api, record, func(record *v1alpha1.RestateVersion) { record.Spec.Deletion = nil })
	}
}

// Inventory names the objects of the app's versions with their UIDs, and their registrations with their ids.
func (a App) Inventory() []string {
	var all []string
	for _, object := range a.app.api.All(a.app.namespace) {
		if strings.HasPrefix(object.GetName(), a.app.name+"-") {
			all = append(all, nameOf(object)+" "+string(object.GetUID()))
		}
	}
	for _, server := range a.app.restates() {
		for _, deployment := range server.Schema {
			all = append(all, deployment.URL+" "+deployment.ID)
		}
	}
	return slices.Sorted(slices.Values(all))
}

// Cluster is the RestateCluster in a Scene. Its first commit creates it.
type Cluster struct {
	scene *Scene
	repo  *clusterRepo
}

// Commit applies the manifest under merge patches in YAML.
func (c Cluster) Commit(patches ...string) { c.repo.commit(patches...) }

// Await waits until the Ready condition has a reason, and returns its message.
func (c Cluster) Await(reason meta.Reason) string {
	c.scene.Helper()
	return c.scene.await(func() conditions.Getter { return c.repo.stored() }, reason)
}

// Get returns the RestateCluster, or nil.
func (c Cluster) Get() *v1.RestateCluster { return c.repo.stored() }

// Delete deletes the RestateCluster.
func (c Cluster) Delete() { c.repo.delete() }
