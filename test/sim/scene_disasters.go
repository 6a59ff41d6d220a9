package sim

import (
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/test/sim/restatemodel"
)

// CrashAfterEachWrite lets no operator outlive its first write while a part of the script runs.
func (s *Scene) CrashAfterEachWrite(during func()) {
	s.world.faults.crashesAtEachWrite = true
	during()
	s.world.faults.crashesAtEachWrite = false
}

// HoldSnapshots keeps the storage from cutting any snapshot for some time.
func (s *Scene) HoldSnapshots(duration time.Duration) { s.world.snapshotter.Slow.Open(duration) }

// Restate returns the model of the cluster that the volumes hold, or nil.
func (c Cluster) Restate() *restatemodel.Cluster { return c.repo.nodes.Cluster() }

// WipeDisk empties a node's volume, and leaves its claim.
func (c Cluster) WipeDisk(ordinal int32) { c.repo.wipe(ordinal) }

// AskToReplace does what kubectl restate replace-node does.
func (c Cluster) AskToReplace(ordinal int32) { c.repo.askToReplace(ordinal) }

// DeleteAndRestore deletes the cluster with its data, and applies it again with spec.restore.
func (c Cluster) DeleteAndRestore(from Backup) {
	c.scene.Helper()
	c.repo.restoreFrom(from.Get())
	for deadline := time.Now().Add(settlingTime); c.Get() != nil; c.scene.Wait(time.Second) {
		if time.Now().After(deadline) {
			c.scene.Fatalf("the cluster is not deleted. %s", c.repo.verdict())
		}
	}
	c.Commit()
}

// Backup is a RestateBackup of the cluster in a Scene.
type Backup struct {
	scene *Scene
	name  string
}

// BackUp creates a RestateBackup under merge patches in YAML.
func (c Cluster) BackUp(name string, patches ...string) Backup {
	c.repo.createBackup(name, patches...)
	return Backup{c.scene, name}
}

// Get returns the RestateBackup, or nil.
func (b Backup) Get() *v1alpha1.RestateBackup { return b.scene.world.backupNamed(b.name) }

// Await waits until the Ready condition has a reason, and returns its message.
func (b Backup) Await(reason meta.Reason) string {
	b.scene.Helper()
	return b.scene.await(func() conditions.Getter { return b.Get() }, reason)
}

// Serves reports whether a version of the app has a pod that answers.
func (a App) Serves(version string) bool { return a.app.versionNamed(version).serves() }
