//go:build linux

package plugin

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// history is one object in Git.
type history struct {
	*World
	head string
}

// merge holds plan to a verdict, both from files and against the cluster, and then applies the commit.
func (h *history) merge(verdict string, object ...*unstructured.Unstructured) (planned string) {
	h.Helper()
	old, next := filepath.Join(h.TempDir(), "old.yaml"), h.YAML(object...)
	h.Must(os.WriteFile(old, []byte(h.head), 0o644))
	h.Contains(h.Plugin(0, next, "plan", old, "-"), verdict)
	planned = h.Plugin(0, next, "plan", "--live", "-", "-l", "test="+h.Name)
	h.Contains(planned, verdict)
	if len(object) == 0 {
		h.Kubectl(h.head, "delete", "--wait=false", "-f", "-")
	} else {
		h.Kubectl(next, "apply", "--server-side", "-f", "-")
	}
	h.head = next
	return planned
}

func TestPlanForetellsWhatHappensToACluster(t *testing.T) {
	t.Parallel()
	c := Bare(t).Cluster()
	git, patches := &history{World: c.World}, []string{`metadata: {labels: {test: ` + c.Name + `}}`}
	restarts := func(verdict, patch string) bool {
		t.Helper()
		patches = append(patches, patch)
		before := c.Pods()
		git.merge(verdict, c.Manifest(patches...))
		c.AwaitReconcile()
		c.AwaitReady()
		return !slices.Equal(c.Pods(), before)
	}
	restarts("created with 1 node", `{}`)
	c.Equal("the pods", len(c.Pods()), 1)
	c.Equal("whether a tool's label restarts", restarts("Nothing changes", `metadata: {labels: {kustomize.toolkit.fluxcd.io/name: apps}}`), false)
	c.Equal("whether the config restarts", restarts("restarts 1 pod, because spec.config changed", `spec: {config: "log-filter = 'warn'"}`), true)
	c.Equal("whether a label restarts", restarts("restarts 1 pod, because metadata.labels changed", `metadata: {labels: {team: a}}`), true)
	c.Equal("whether a Service's annotation restarts",
		restarts("changes Service restate, and restarts nothing", `spec: {security: {serviceAnnotations: {a: b}}}`), false)
	c.Equal("the annotation", Get[corev1.Service](c.World, "restate").Annotations["a"], "b")
	c.Equal("whether growth restarts", restarts("grows the volumes to 2Gi, with no restart", `spec: {storage: {storageRequestBytes: 2147483648}}`), false)
	const claim = "storage-restate-0"
	c.Equal("the size", Get[corev1.PersistentVolumeClaim](c.World, claim).Spec.Resources.Requests.Storage().Value(), int64(2<<30))

	shrunk := c.YAML(c.Manifest(patches[0]))
	c.Contains(c.Plugin(1, shrunk, "plan", "--live", "-", "--prune=false"), "cannot go below")
	_, refusal := Bed.Kubectl(t.Context(), shrunk, "apply", "--server-side", "-f", "-")
	c.Contains(refusal.Error(), "cannot go below")

	git.merge("removed, volumes kept")
	c.AwaitGone()
	c.Equal("whether the volume is kept", Exists[corev1.PersistentVolumeClaim](c.World, claim), true)

	restarts("created with 1 node", `spec: {storage: {deletionPolicy: Delete}}`)
	git.merge("removed, and its volumes are deleted")
	AwaitGone[corev1.PersistentVolumeClaim](c.World, claim)
}

func TestPlanForetellsWhatHappensToADeployment(t *testing.T) {
	w := world(t)
	git, s, label := &history{World: w}, w.Service("greeter"), `metadata: {labels: {test: `+w.Name+`}}`
	planned := git.merge("created as version greeter-", s.Manifest(label))
	v1 := s.AwaitReady()
	w.Contains(planned, v1)
	invocation, pods := s.Hold(), s.Pods(v1)

	git.merge("scales from 1 to 2 pods", s.Manifest(label, `spec: {replicas: 2}`))
	s.AwaitPods(v1, 2)
	w.Equal("whether the first pod stayed", slices.Contains(s.Pods(v1), pods[0]), true)

	planned = git.merge(", the old one drains", s.Manifest(label, s.Image("greeter:2")))
	w.Contains(planned, "new version "+s.AwaitReady())
	s.AwaitVersion(v1, v1beta1.VersionDraining, meta.HeldByInvocations)

	w.Contains(git.merge(v1, s.Manifest(label)), "rolls back to "+v1)
	w.Equal("the latest version", s.AwaitReady(), v1)

	git.merge("removed once its invocations have finished")
	s.Await(Terminating, meta.DeploymentInUse)
	s.Release(invocation, "v1")
	s.AwaitGone()
}
