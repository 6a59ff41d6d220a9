package sim

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/test/sim/engine"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
)

var schedules = option{"spec.backups", []string{
	`{schedule: "*/4 * * * *", keep: 1, maxDowntime: 2m}`, `{schedule: "*/7 * * * *", keep: 2, maxDowntime: 45s}`,
	`{schedule: "*/4 * * * *", keep: 1, maxDowntime: null}`, "null",
}}

// backupEvents take, delete and restore backups, and disturb the storage.
func backupEvents() []eventKind {
	passing := func(name string, window func(*kubemodel.Snapshotter) *engine.Window) eventKind {
		return onCluster(1, func(d *dice) (string, func(*clusterRepo)) {
			duration := d.duration(time.Second, 3*time.Minute)
			return fmt.Sprintf("%s for %v", name, duration), func(c *clusterRepo) { window(c.snapshotter).Open(duration) }
		})
	}
	return []eventKind{
		always(onCluster(6, func(d *dice) (string, func(*clusterRepo)) {
			name := fmt.Sprint("backup-", d.IntN(20))
			spec := "maxDowntime: " + pick(d, "2m", "2m", "2m", "20s", "null")
			return fmt.Sprintf("create %s with %s", name, spec), func(c *clusterRepo) { c.createBackup(name, "spec: {"+spec+"}") }
		})),
		always(onCluster(1, func(d *dice) (string, func(*clusterRepo)) {
			policy := pick(d, v1.Retain, v1.Delete)
			return fmt.Sprint("delete the newest backup under the policy ", policy), func(c *clusterRepo) {
				if all := c.backupsByAge(); len(all) > 0 {
					c.deleteBackup(all[len(all)-1], policy)
				}
			}
		})),
		always(onCluster(2, func(d *dice) (string, func(*clusterRepo)) {
			text, patch := schedules.draw(d)
			return "commit " + text, func(c *clusterRepo) { c.commit(patch) }
		})),
		onCluster(1, fixed("delete it with its data, and restore the newest backup, if there is one", func(c *clusterRepo) {
			if from := c.newestBackup(); from != nil {
				c.restoreFrom(from)
			}
		})),
		onApp(2, fixed("commit revisionHistoryLimit: 0", func(a *app) { a.commit(setting("spec.revisionHistoryLimit", "0")) })),
		passing("snapshots are slow", func(s *kubemodel.Snapshotter) *engine.Window { return &s.Slow }),
		passing("snapshots fail", func(s *kubemodel.Snapshotter) *engine.Window { return &s.Fails }),
	}
}

func (w *world) backupNamed(name string) *v1alpha1.RestateBackup {
	return kubemodel.Get[v1alpha1.RestateBackup](w.api, "", name)
}

// createBackup leaves a backup that exists as it is.
func (w *world) createBackup(name string, patches ...string) {
	if w.backupNamed(name) == nil {
		w.apply(manifest("{}").merged(fmt.Sprintf(
			"{apiVersion: operator.restate.dev/v1alpha1, kind: RestateBackup, metadata: {name: %s}, spec: {cluster: %s}}",
			name, clusterName)).merged(patches...))
	}
}

func (w *world) deleteBackup(b *v1alpha1.RestateBackup, policy v1.DeletionPolicy) {
	// A person who gives up the source of a restore that has not ended must name another.
	if restore := w.cluster.wanted().Spec.Restore; isGoing(b) || (restore != nil && restore.From == b.Name) {
		return
	}
	kubemodel.Edit(w.api, b, func(b *v1alpha1.RestateBackup) { b.Spec.DeletionPolicy = policy })
	w.api.Delete(kubemodel.User, b, "")
}

func (w *world) backupsByAge() []*v1alpha1.RestateBackup {
	all := kubemodel.List[v1alpha1.RestateBackup](w.api, "")
	slices.SortStableFunc(all, func(a, b *v1alpha1.RestateBackup) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return all
}

func isCompleted(b *v1alpha1.RestateBackup) bool {
	return b.Status.Phase == v1alpha1.BackupCompleted && !isGoing(b)
}

// newestBackup returns the last one that has completed, or nil.
func (w *world) newestBackup() *v1alpha1.RestateBackup {
	for _, b := range slices.Backward(w.backupsByAge()) {
		if isCompleted(b) {
			return b
		}
	}
	return nil
}

// wanted returns the RestateCluster as Git has it.
func (c *clusterRepo) wanted() *v1.RestateCluster {
	wanted := &v1.RestateCluster{}
	utilruntime.Must(json.Unmarshal(c.manifest, wanted))
	return wanted
}

// restoreFrom deletes the cluster with its data, and prepares the manifest that the next commit applies.
func (c *clusterRepo) restoreFrom(b *v1alpha1.RestateBackup) {
	c.deleteWithData()
	source := b.Spec.Contents.Source
	c.manifest = c.manifest.merged(
		setting("spec.restore.from", b.Name),
		setting("spec.clusterName", fmt.Sprintf("%q", source.ClusterName)),
		setting("spec.compute.replicas", fmt.Sprint(source.Nodes)),
		setting("spec.cluster.snapshots.destination", fmt.Sprint("s3://bucket/restored-", c.NextNumber())))
}
