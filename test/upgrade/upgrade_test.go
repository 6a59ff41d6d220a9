//go:build linux

// Package upgrade tests an upgrade from the last release to today's operator, while work is under way.
package upgrade

import (
	"context"
	"syscall"
	"testing"

	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
	"github.com/restate-gitops/restate-operator/test/release"
)

const remoteComponent = "remote-operators"

func TestMain(m *testing.M) {
	release.Main(m, []string{release.Path("crd"), "testdata/stores.yaml"}, func(ctx context.Context) error {
		return Bed.InstallRBACFrom(ctx, release.Path("kustomize"), remoteComponent)
	})
}

// scenario is work that the released operator begins and today's operator must finish.
// The test takes all scenarios through one step before the next, so that their waits overlap.
type scenario interface {
	// create applies the first manifests.
	create()
	// begin starts the work, which then waits for something that only unblock gives it.
	begin()
	// awaitBlocked waits until the work has come that far.
	awaitBlocked()
	// reconcile makes the running operator reconcile the objects, and waits until it has.
	reconcile()
	// unblock lets the work go on.
	unblock()
	// awaitFinished waits until the work is done, and checks its result.
	awaitFinished()
}

func TestAnUpgradeDisturbsNothingAndAllWorkFinishes(t *testing.T) {
	release.Require(t)
	w := New(t)
	env := []string{"REMOTE_OPERATORS=true"}
	released := w.StartOperator(bed.OperatorOptions{Program: release.Program("restate-operator"), Env: env})
	cluster := startThreeNodes(w)

	gated := &gate{service: serviceOn(cluster, "gate")}
	scenarios := []scenario{
		&remote{World: w, restate: cluster.Restate},
		&move{service: serviceOn(cluster, "move")},
		&drain{service: serviceOn(cluster, "drain")},
		&analysis{service: serviceOn(cluster, "analysis")},
		gated,
	}
	step := func(name string, do func(scenario)) {
		t.Log(name)
		for _, s := range scenarios {
			do(s)
		}
	}
	step("The released operator creates the objects.", scenario.create)
	step("The released operator begins the work.", scenario.begin)
	step("The work comes to its middle.", scenario.awaitBlocked)
	cluster.AwaitReady()
	before := takeSnapshot(cluster)

	// The bed has created the CRDs under a field manager of its own, where a user's would be kubectl's.
	w.Kubectl("", "apply", "--server-side", "--force-conflicts", "-f", bed.Path("crd"))
	step("The released operator runs on under today's CRDs.", scenario.reconcile)
	cluster.AwaitReconcile()

	w.Must(Bed.InstallRBAC(t.Context(), remoteComponent))
	w.Equal("the exit code of the released operator", released.Stop(syscall.SIGTERM), 0)
	w.StartOperator(bed.OperatorOptions{Env: env})
	step("Today's operator takes over.", scenario.reconcile)
	cluster.AwaitReconcile()
	step("The work is still in its middle.", scenario.awaitBlocked)
	w.Equal("the state after the upgrade", takeSnapshot(cluster), before)

	step("The work may go on.", scenario.unblock)
	step("Today's operator finishes the work.", scenario.awaitFinished)
	cluster.AwaitReconcile()

	// A restart or a registration could also have come late. Only the version that was at its gate may be new.
	after := takeSnapshot(cluster)
	delete(after.Registrations, gated.v2)
	w.Equal("the state of what is left at the end", after, before.narrowedTo(after))
}
