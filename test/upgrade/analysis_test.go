//go:build linux

package upgrade

import (
	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// analysis has a version whose analysis lasts longer than any test, until the test shortens the window.
type analysis struct {
	*service
	v1 string
	// first is status.rollout as the released operator reported it.
	first *v1beta1.RolloutStatus
}

func (a *analysis) create() {
	a.Create(noHistory, `spec: {rollout: {analysis: {window: 24h}}}`)
}

func (a *analysis) begin() {
	a.v1 = a.AwaitReady()
	a.Change("%s", a.Image("greeter:2"))
}

func (a *analysis) awaitBlocked() {
	a.Await(InProgress, meta.Analyzing)
	a.AwaitVersion(a.v1, v1beta1.VersionDraining, meta.HeldByAnalysis)
	a.Greet("v2")
	now := a.Get().Status.Rollout
	if a.first == nil {
		a.first = now
	}
	a.Equal("the version under analysis", now.Version, a.first.Version)
	a.Equal("the end of the window", now.Until, a.first.Until)
}

func (a *analysis) reconcile() { a.RequestReconcile(a.Ref()) }

func (a *analysis) unblock() { a.Change(`spec: {rollout: {analysis: {window: 1s}}}`) }

func (a *analysis) awaitFinished() {
	a.AwaitEvent(meta.AnalysisPassed, a.first.Version)
	a.awaitOnlyVersion(a.v1, a.first.Version)
}
