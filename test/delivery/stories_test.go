//go:build linux

package delivery

import (
	"errors"
	"fmt"
	"testing"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// story is what a team does, under any tool.
type story func(t *team, v1 string)

// everyday are the stories in which no commit has to overtake another.
var everyday = map[string]story{
	"a pinned rollout, no drift and a suspension": rollOutAndSuspend,
	"a bad revision and its revert":               revertAStalledCommit,
	"an automatic rollback":                       rollBackByItself,
	"a prune in mid-drain and its revert":         revertAPrune,
}

// cures are the stories in which the tool waits for a commit that only the next one can end.
var cures = map[string]story{
	"the revert of pods that never start": revertBeforeTheDeadline,
	"an approval in Git":                  approveInGit,
	"a hot fix during an analysis":        fixDuringAnalysis,
}

// tell runs stories side by side, each for a team of its own.
func tell(t *testing.T, stories map[string]story, connect func(*World, Repository) pipeline) {
	t.Helper()
	for name, story := range stories {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			team, v1 := newTeam(New(t), connect)
			story(team, v1)
			team.client.finish()
		})
	}
}

func rollOutAndSuspend(t *team, v1 string) {
	invocation := t.Hold()
	t.awaitSuccess(t.push(t.Image("greeter:2")))
	t.Greet("v2")
	t.AwaitVersion(v1, v1beta1.VersionDraining, meta.HeldByInvocations)
	t.Release(invocation, "v1")
	t.AwaitVersion(v1, v1beta1.VersionRetired, meta.HeldByHistory)

	before := t.Get().ResourceVersion
	t.pipeline.compareAgain()
	t.Equal("the object after a comparison with Git", t.Get().ResourceVersion, before)

	t.Plugin(0, "", "suspend", "rsd/greeter")
	commit := t.awaitCure(func() string { return t.push(t.Image("greeter:3")) })
	t.Equal("whether it is still suspended", meta.Suspended(t.Get()), true)
	t.Equal("whether the tool calls that a success", t.pipeline.succeeded(commit) == nil, false)
	t.Greet("v2")
	t.Plugin(0, "", "resume", "rsd/greeter")
	t.awaitSuccess(commit)
	t.Greet("v3")
}

func revertAStalledCommit(t *team, v1 string) {
	pods := t.Pods(v1)
	t.awaitFailure(t.push(t.Image("missing"), `spec: {progressDeadlineSeconds: 4}`))
	t.Contains(t.Plugin(1, "", "why", "rsd/greeter"), "cannot pull the image")
	t.awaitSuccess(t.revert())
	t.Equal("the pods", t.Pods(v1), pods)
}

func rollBackByItself(t *team, _ string) {
	const rescue = `spec: {rollout: {analysis: {window: 1h, minInvocations: 5}}, restate: {moveInvocations: {after: 0s}}}`
	t.awaitFailure(t.push(t.Image("greeter:2", "THROWS=1"), rescue))
	t.Await(Failed, meta.RolledBack)
	// Even the calls that reached the version that throws end well, since they are moved back.
	t.client.finish()
	t.client = startCaller(t.Service)
	t.awaitSuccess(t.revert())
	t.Greet("v1")
}

func revertAPrune(t *team, v1 string) {
	old := t.Hold()
	t.awaitSuccess(t.push(t.Image("greeter:2")))
	v2, recent := t.AwaitReady(), t.Hold()
	pods, id := t.PodUIDs(nil), t.Get().Status.DeploymentID

	// That the later object changes shows that the drain holds up no commit.
	t.awaitSuccess(t.prune())
	t.AwaitGone()
	t.Contains(t.Plugin(1, "", "status"), "drain in the background", v1, v2)

	t.awaitSuccess(t.revert())
	t.Equal("the latest version", t.AwaitReady(), v2)
	t.Equal("its id", t.Get().Status.DeploymentID, id)
	t.Equal("the pods", t.PodUIDs(nil), pods)

	t.client.finish()
	t.awaitSuccess(t.prune())
	t.Release(old, "v1")
	t.Release(recent, "v2")
	t.Eventually(func() error {
		left := t.Kubectl("", "get", "restateversions,replicasets,services,pods", "-o", "name")
		return errors.Join(Differ("what is left", left, ""), Differ("what is registered", t.Registered(), []string{}))
	})
}

func revertBeforeTheDeadline(t *team, _ string) {
	t.push(t.Image("missing"))
	t.Await(InProgress, meta.ReplicaSetPodNotReady)
	t.awaitSuccess(t.awaitCure(t.revert))
}

func approvalOf(version string) string {
	return fmt.Sprintf(`spec: {rollout: {gates: [{name: release, approval: {version: %q}}]}}`, version)
}

// awaitApproval commits version 2 behind a gate, and returns its name.
func awaitApproval(t *team) string {
	t.Helper()
	t.push(t.Image("greeter:2"), approvalOf("none"))
	t.Await(InProgress, meta.AwaitingApproval)
	t.Greet("v1")
	return t.Get().Status.Rollout.Version
}

func approveInGit(t *team, _ string) {
	v2 := awaitApproval(t)
	t.awaitSuccess(t.awaitCure(func() string { return t.push(t.Image("greeter:2"), approvalOf(v2)) }))
	t.Greet("v2")
}

func fixDuringAnalysis(t *team, _ string) {
	t.push(t.Image("greeter:2"), `spec: {rollout: {analysis: {window: 1h}}}`)
	t.Await(InProgress, meta.Analyzing)
	t.awaitSuccess(t.awaitCure(func() string { return t.push(t.Image("greeter:3"), `spec: {rollout: {analysis: {window: 3s}}}`) }))
	t.Greet("v3")
}
