//go:build linux

package troubles

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/runtime/conditions"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// subject is one kind of pod, with the object whose status speaks for it.
type subject struct {
	// namespace is the test's own, unless it is set. prefix begins the names of the pods, and image is theirs.
	namespace, prefix, image string
	// app, if set, is the label of that name which the pods must have too.
	app string
	// begin has a pod created, and replace has it created again. Both delete the pods, unless they are set.
	begin, replace func()
	// read returns what status says, and expect the reason for a cause.
	read   func() verdict
	expect func(diagnose.Cause) verdict
	// awaitHealed waits until the trouble is over.
	awaitHealed func()
}

type verdict struct {
	Reason  meta.Reason
	Stalled bool
	message string
}

func verdictOf(object conditions.Getter) verdict {
	ready := cmp.Or(conditions.Get(object, meta.ReadyCondition), &metav1.Condition{})
	return verdict{Reason: meta.Reason(ready.Reason), Stalled: conditions.IsTrue(object, meta.StalledCondition), message: ready.Message}
}

// expecting gives the usual reason for a cause, or its exception. Only a malformed image stalls before the deadline.
func expecting(usual meta.Reason, exceptions map[diagnose.Cause]verdict) func(diagnose.Cause) verdict {
	return func(cause diagnose.Cause) verdict {
		if cause == diagnose.InvalidImage {
			return verdict{Reason: meta.InvalidSpec, Stalled: true}
		}
		return cmp.Or(exceptions[cause], verdict{Reason: usual})
	}
}

func TestEachTroubleOfEachKindOfPodIsNamedAndHeals(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]func(*World) subject{
		"node": node, "new version": newVersion, "serving version": servingVersion, "draining version": drainingVersion,
		"tunnel": tunnel, "gate": gate, "canary": canary, "restatectl": restatectl,
	} {
		t.Run(name, func(t *testing.T) {
			w := world(t)
			s := setUp(w)
			s.namespace = cmp.Or(s.namespace, w.Name)
			for _, trouble := range troubles(w, s.namespace, s.image) {
				w.Log("The cause is", trouble.cause)
				s.suffer(w, trouble)
			}
		})
	}
}

func (s subject) has(pod *corev1.Pod) bool {
	isNamedSo := pod.Namespace == s.namespace && strings.HasPrefix(cmp.Or(pod.Name, pod.GenerateName), s.prefix)
	return isNamedSo && (s.app == "" || pod.Labels["app"] == s.app)
}

func (s subject) suffer(w *World, trouble trouble) {
	w.Helper()
	mutations.Store(w.Name, mutation(func(pod *corev1.Pod) error {
		if !s.has(pod) {
			return nil
		}
		return trouble.inject(pod)
	}))
	defer mutations.Delete(w.Name)
	s.doOrDeletePods(w, s.begin)

	w.Eventually(func() error {
		got, want := s.read(), s.expect(trouble.cause)
		problems := []error{Differ("the reason", got.Reason, want.Reason), Differ("whether it is stalled", got.Stalled, want.Stalled)}
		for _, words := range append([]string{s.namespace + "/" + strings.TrimSuffix(s.prefix, "-")}, trouble.says...) {
			if !strings.Contains(got.message, words) {
				problems = append(problems, fmt.Errorf("%q is missing from: %s", words, got.message))
			}
		}
		return errors.Join(problems...)
	})

	mutations.Delete(w.Name)
	if trouble.cure != nil {
		trouble.cure()
	} else {
		s.doOrDeletePods(w, s.replace)
	}
	s.awaitHealed()
}

func (s subject) doOrDeletePods(w *World, do func()) {
	w.Helper()
	if do != nil {
		do()
		return
	}
	var pods corev1.PodList
	w.Must(Bed.Client.List(w.Context(), &pods, client.InNamespace(s.namespace)))
	for _, pod := range pods.Items {
		if s.has(&pod) {
			w.Must(client.IgnoreNotFound(Bed.Client.Delete(w.Context(), &pod)))
		}
	}
}

func node(w *World) subject {
	c := w.Cluster()
	c.Create()
	c.AwaitReady()
	return subject{
		prefix: "restate-", image: "restate", awaitHealed: c.AwaitReady,
		read: func() verdict { return verdictOf(c.Get()) },
		expect: expecting(meta.StatefulSetPodNotReady, map[diagnose.Cause]verdict{
			diagnose.Refused: {Reason: meta.StatefulSetScaling}, diagnose.ClaimUnbound: {Reason: meta.PersistentVolumeClaimNotBound},
		}),
	}
}

func ofService(s *Service) subject {
	return subject{
		prefix: s.Object + "-", image: "greeter", awaitHealed: func() { s.AwaitReady() },
		read:   func() verdict { return verdictOf(s.Get()) },
		expect: expecting(meta.ReplicaSetPodNotReady, map[diagnose.Cause]verdict{diagnose.Refused: {Reason: meta.ReplicaSetScaling}}),
	}
}

// commitAnother returns a function that commits a further version at each call.
func commitAnother(s *Service) func() {
	round := 0
	return func() {
		round++
		s.Change("%s", s.Image("greeter:1", fmt.Sprint("ROUND=", round)))
	}
}

func newVersion(w *World) subject {
	s, _ := w.Deploy()
	version := ofService(s)
	// The corrected commit is yet another version.
	version.begin = commitAnother(s)
	version.replace = version.begin
	return version
}

func servingVersion(w *World) subject {
	s, _ := w.Deploy()
	return ofService(s)
}

func drainingVersion(w *World) subject {
	s, old := w.Deploy()
	s.Hold()
	s.RollOut("greeter:2")
	listed := func() v1beta1.VersionStatus {
		return s.AwaitVersion(old, v1beta1.VersionDraining, meta.HeldByInvocations)
	}
	return subject{
		prefix: old + "-", image: "greeter",
		read: func() verdict {
			read := verdictOf(s.Get())
			read.message = listed().Warning
			return read
		},
		expect: func(cause diagnose.Cause) verdict {
			w.AwaitMetric(1, "restate_operator_version_pods_failing", old, "Draining", string(cause))
			w.AwaitEvent(meta.VersionPodsFailing, old)
			// Trouble with an old version is never the verdict on the commit.
			return verdict{Reason: meta.Deployed}
		},
		awaitHealed: func() {
			s.AwaitPods(old, 1)
			w.Eventually(func() error { return Differ("the warning", listed().Warning+listed().PodTrouble, "") })
		},
	}
}

func tunnel(w *World) subject {
	token := &corev1.Secret{StringData: map[string]string{"token": "key"}}
	token.Namespace, token.Name = bed.OperatorNamespace, "token-"+w.Name
	w.Create(token)
	environment := &v1beta1.RestateCloudEnvironment{ObjectMeta: metav1.ObjectMeta{Name: w.Name}}
	spec := &environment.Spec
	spec.EnvironmentID, spec.Region, spec.SigningPublicKey = "env_1", "test", "publickeyv1_key"
	spec.Authentication.Secret.Name, spec.Authentication.Secret.Key = token.Name, "token"
	w.Create(environment)
	awaitReady := func() { w.AwaitStatus(environment, Current, meta.Reconciled) }
	awaitReady()
	return subject{
		namespace: bed.OperatorNamespace, prefix: "tunnel-" + w.Name + "-", image: "idler", awaitHealed: awaitReady,
		read:   func() verdict { return verdictOf(Get[v1beta1.RestateCloudEnvironment](w, w.Name)) },
		expect: expecting(meta.TunnelNotAvailable, nil),
	}
}

func gate(w *World) subject {
	s, _ := w.Deploy(`spec: {rollout: {gates: [{name: smoke, job: {spec: {backoffLimit: 0, template: {
  metadata: {labels: {app: smoke}}, spec: {containers: [{name: test, image: alpine, command: ["true"]}]}}}}}]}}`)
	job, failed := ofService(s), verdict{Reason: meta.GateFailed, Stalled: true}
	job.image, job.app, job.begin = "alpine", "smoke", commitAnother(s)
	job.replace = func() { w.Plugin(0, "", "retry", "rsd/"+s.Object) }
	job.expect = expecting(meta.GateRunning, map[diagnose.Cause]verdict{diagnose.Crashing: failed, diagnose.OutOfMemory: failed})
	return job
}

func deleteJob(w *World, name string) {
	w.Helper()
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: w.Name, Name: name}}
	w.Must(client.IgnoreNotFound(Bed.Client.Delete(w.Context(), job, client.PropagationPolicy(metav1.DeletePropagationBackground))))
}

// canary has a cluster of no nodes, for which the check of the identity is all that there is to do.
func canary(w *World) subject {
	// This stands for the webhook of EKS.
	mutations.Store("EKS for "+w.Name, mutation(func(pod *corev1.Pod) error {
		if pod.Namespace == w.Name {
			pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", Value: "/token"}}
		}
		return nil
	}))
	c := w.Cluster()
	c.Create(`spec: {compute: {replicas: 0}, security: {awsPodIdentityAssociationRoleArn: "arn:role"}}`)
	association := c.Read(c.Named("eks.services.k8s.aws/v1alpha1", "PodIdentityAssociation", "restate"))
	synced := client.RawPatch(types.MergePatchType, []byte(`{"status":{"conditions":[{"type":"ACK.ResourceSynced","status":"True"}]}}`))
	w.Must(Bed.Client.Status().Patch(w.Context(), association, synced))
	awaitPassed := func() { c.Await(Current, meta.Stopped) }
	awaitPassed()

	round := 0
	anotherRole := func() {
		round++
		c.Change(`spec: {security: {awsPodIdentityAssociationRoleArn: "arn:role-%d"}}`, round)
	}
	return subject{
		prefix: build.AWSCanaryName + "-", image: "alpine", begin: anotherRole, replace: anotherRole, awaitHealed: awaitPassed,
		read: func() verdict { return verdictOf(c.Get()) },
		expect: expecting(meta.PodIdentityAssociationCanaryPending, map[diagnose.Cause]verdict{
			diagnose.Crashing: {Reason: meta.PodIdentityAssociationCanaryFailed},
		}),
	}
}

// restatectl begins a shrink for each trouble, and reverts it once its first command has run.
func restatectl(w *World) subject {
	OnlyLong(w.T)
	c := w.Cluster()
	c.Create(c.StartSnapshotStore(), `spec: {compute: {replicas: 2}, cluster: {replication: 1, partitions: 1}}`)
	c.AwaitReady()
	failed := verdict{Reason: meta.ShrinkFailed}
	return subject{
		prefix: build.ControlName + "-", image: "restate",
		begin:   func() { c.Change(`spec: {compute: {replicas: 1}}`) },
		replace: func() { deleteJob(w, build.ControlName) },
		read:    func() verdict { return verdictOf(c.Get()) },
		expect:  expecting(meta.Shrinking, map[diagnose.Cause]verdict{diagnose.Crashing: failed, diagnose.OutOfMemory: failed}),
		awaitHealed: func() {
			w.Eventually(func() error {
				shrink := c.Get().Status.Shrink
				return Differ("whether the first command is still due", shrink != nil && shrink.Step == "StopWrites", false)
			})
			c.Change(`spec: {compute: {replicas: 2}}`)
			c.AwaitReady()
		},
	}
}
