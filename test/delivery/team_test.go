//go:build linux

package delivery

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// pipeline is what a tool makes of one team's repository.
type pipeline interface {
	// later returns the path and the annotations of an object that is applied only once the deployment is healthy.
	later() (path, annotations string)
	// notify does what a webhook of the git server does.
	notify(commit string)
	// succeeded and failed return nil once that is the tool's verdict on a commit.
	succeeded(commit string) error
	failed(commit string) error
	// compareAgain has the tool compare the cluster with Git, and waits until it has.
	compareAgain()
}

// team has one RestateDeployment in a repository of its own, and a client that calls the service all the time.
type team struct {
	*Service
	repository Repository
	pipeline   pipeline
	// commits counts the changes of the later object.
	commits int
	client  *caller
}

const (
	manifestPath = "restate/deployments/greeter.yaml"
	// The delay covers the moment in which Argo CD's Force has deleted the object, and not made it again.
	policy = `spec: {restate: {deletePolicy: background, drainDelaySeconds: 5}}`
)

// newTeam delivers version 1, and starts the client.
func newTeam(w *World, connect func(*World, Repository) pipeline, patches ...string) (_ *team, v1 string) {
	w.Helper()
	t := &team{Service: w.Service("greeter"), repository: w.NewRepository()}
	t.pipeline = connect(w, t.repository)
	t.awaitSuccess(t.push(patches...))
	t.client = startCaller(t.Service)
	return t, t.AwaitReady()
}

// push commits version 1 under some patches.
func (t *team) push(patches ...string) (commit string) {
	t.Helper()
	return t.commit(map[string]string{manifestPath: t.YAML(t.Manifest(append([]string{policy}, patches...)...))})
}

// commit also changes the later object, so that each commit has something to wait with.
func (t *team) commit(files map[string]string) string {
	t.Helper()
	t.commits++
	path, annotations := t.pipeline.later()
	files[path] = fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: later, namespace: %s, annotations: {%s}}, data: {commit: "%d"}}`,
		t.Name, annotations, t.commits)
	// Flux fails on a folder that does not exist.
	files["restate/deployments/README"] = "The deployments"
	commit := t.repository.Commit(files)
	t.pipeline.notify(commit)
	return commit
}

// revert brings back the deployment of the commit before the last.
func (t *team) revert() string {
	t.Helper()
	return t.commit(map[string]string{manifestPath: t.repository.Git("show", "HEAD~:"+manifestPath)})
}

func (t *team) prune() string {
	t.Helper()
	t.repository.Git("rm", manifestPath)
	return t.commit(map[string]string{})
}

// awaitSuccess waits until the tool has applied all of the last commit, and calls that a success.
func (t *team) awaitSuccess(commit string) {
	t.Helper()
	t.Must(bed.Await(t.Context(), cureTimeout, func() error {
		later, err := Try[corev1.ConfigMap](t.World, "later")
		return errors.Join(t.pipeline.succeeded(commit), err, Differ("the later object", later.Data["commit"], strconv.Itoa(t.commits)))
	}))
}

func (t *team) awaitFailure(commit string) {
	t.Helper()
	t.Eventually(func() error { return t.pipeline.failed(commit) })
}

// awaitCure waits until the tool has applied a change of the deployment, which it may not be done with.
func (t *team) awaitCure(push func() string) (commit string) {
	t.Helper()
	before, start := t.Get().Generation, time.Now()
	commit = push()
	t.Must(bed.Await(t.Context(), cureTimeout, func() error {
		d, err := Try[v1beta1.RestateDeployment](t.World, t.Object)
		return errors.Join(err, Differ("whether the commit is applied", d.Generation > before, true))
	}))
	t.Log("The commit was applied after", time.Since(start).Round(time.Second))
	return commit
}

// caller calls a service four times a second. A call that hangs does not hold up the next.
type caller struct {
	*Service
	cancel func()
	calls  sync.WaitGroup

	mu       sync.Mutex
	answered int
	failures []error
}

func startCaller(s *Service) *caller {
	ctx, cancel := context.WithCancel(s.Context())
	c := &caller{Service: s, cancel: cancel}
	c.calls.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
			c.calls.Go(c.call)
		}
	})
	s.Cleanup(c.calls.Wait)
	return c
}

func (c *caller) call() {
	_, err := c.Restate.Call(c.Context(), c.Handler+"/greet", "")
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		c.answered++
	} else {
		c.failures = append(c.failures, err)
	}
}

// finish waits for the calls that are under way, and fails the test if any call has failed.
func (c *caller) finish() {
	c.Helper()
	c.cancel()
	c.calls.Wait()
	c.Must(errors.Join(c.failures...))
	c.Equal("whether any call was answered", c.answered > 0, true)
}
