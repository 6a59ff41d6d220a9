package main

import (
	"strings"
	"testing"
)

const (
	backup = `---
apiVersion: operator.restate.dev/v1alpha1
kind: RestateBackup
metadata:
  name: monday
spec:
  cluster: prod
`
	twoMinutes = "  maxDowntime: 2m\n"
	contents   = `  contents:
    takenAt: "2026-01-05T03:00:00Z"
    source: {clusterName: prod, restateVersion: 1.8.1, nodes: 3}
    volumes: [{driver: d, snapshotHandle: a}, {driver: d, snapshotHandle: b}, {driver: d, snapshotHandle: c}]
`
	nightly  = "  backups: {schedule: 0 3 * * *, maxDowntime: 2m}\n"
	restored = cluster + "  restore: {from: monday}\n"
)

func TestVerdictsOnBackupsRestoresAndZones(t *testing.T) {
	with := func(text, from, to string) string { return strings.Replace(text, from, to, 1) }
	single := with(cluster, "replicas: 3", "replicas: 1")
	zoned := cluster + "  cluster: {replication: 2, zones: {replication: 2}}\n"
	beside := cluster + backup + contents + "---\n" + with(restored, "name: prod", "name: drill") + "  clusterName: prod\n"
	for name, test := range map[string]struct {
		before, after, want string
		code                int
	}{
		"a backup of several nodes":     {cluster, cluster + backup + twoMinutes, "outage RestateBackup monday: stops the 3 nodes of RestateCluster prod for up to 2m", 0},
		"a backup without a downtime":   {cluster, cluster + backup, "Say how long that may take in spec.maxDowntime", 1},
		"a backup that is corrected":    {cluster + backup, cluster + backup + twoMinutes, "outage RestateBackup monday: stops the 3 nodes", 0},
		"a backup that is changed":      {cluster + backup + twoMinutes, cluster + backup + "  maxDowntime: 5m\n", "if the backup never began, this change starts it", 0},
		"a schedule that is no cron":    {cluster, cluster + with(nightly, "0 3 * * *", "nightly"), "would be Stalled: spec.backups.schedule", 1},
		"a schedule without a downtime": {cluster, cluster + with(nightly, ", maxDowntime: 2m", ""), "spec.backups.maxDowntime", 1},
		"a restore of too few nodes":    {"", with(restored, "replicas: 3", "replicas: 1") + backup + contents, "has the volumes of the 3 nodes of prod", 1},
		"a backup of one node":          {single, single + backup, "takes a backup of RestateCluster prod Nothing restarts", 0},
		"a backup of another cluster":   {"", backup, "unknown RestateBackup monday: not examined, because RestateCluster prod is not in the input", 0},
		"a backup with contents":        {cluster, cluster + backup + contents, "takes no backup and stops nothing Nothing restarts", 0},
		"an old backup":                 {single + backup, cluster + backup, "unless its replication is raised Nothing restarts", 0},
		"contents that are removed":     {backup + contents, backup, "contents cannot be removed", 1},
		"a backup that is removed":      {backup + contents, "", "remove RestateBackup monday: removed, snapshots kept", 0},
		"a backup that is deleted":      {backup + "  deletionPolicy: Delete\n", "", "data-loss RestateBackup monday: removed, and its snapshots are deleted", 0},
		"a new deletion policy":         {backup, backup + "  deletionPolicy: Delete\n", "from now on, removing it deletes its snapshots", 0},
		"a schedule":                    {cluster, cluster + nightly, `takes a backup at "0 3 * * *", and keeps 7. Each stops all nodes for up to 2m`, 0},
		"a schedule that is removed":    {cluster + nightly, cluster, "takes no more scheduled backups, and those that exist stay", 0},
		"fewer backups":                 {cluster + nightly, cluster + with(nightly, "}", ", keep: 2}"), "data-loss RestateCluster prod: keeps 2 scheduled backups in place of 7", 0},
		"a cluster that is removed":     {cluster + nightly, "", "its backups stay", 0},
		"zones":                         {with(zoned, ", zones: {replication: 2}", ""), zoned, "keeps copies in 2 zones", 0},
		"another number of zones":       {zoned, with(zoned, "{replication: 2}}", "{replication: 1}}"), "keeps copies in 1 zone, once its nodes are in enough zones Nothing restarts", 0},
		"a restore":                     {backup + contents, restored + backup + contents, "created with 3 nodes from RestateBackup monday. Steps after that backup run again Nothing restarts", 0},
		"a restore of an unread one":    {"", restored, "unknown RestateCluster prod: RestateBackup monday was not examined", 0},
		"a restore beside the source":   {cluster, beside, "the restore is refused while RestateCluster prod runs", 0},
		"a drill":                       {cluster, with(beside, "from: monday", "from: monday, isolated: true"), "as a drill that reaches no service", 0},
		"a restore of a live cluster":   {cluster, restored, "would be Stalled: spec.restore starts only a new cluster", 1},
		"a restore of another backup":   {restored, with(restored, "monday", "friday"), "note RestateCluster prod: spec.restore starts only a new cluster", 0},
		"a restored cluster that grew":  {restored + backup + contents, with(restored, "replicas: 3", "replicas: 5") + backup + contents, "grows from 3 to 5 nodes", 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := workspaceWith(t, map[string]string{"before.yaml": test.before, "after.yaml": test.after})
			output := w.run(test.code, "plan before.yaml after.yaml")
			if !strings.Contains(strings.Join(strings.Fields(output), " "), test.want) {
				t.Errorf("%q is missing from:\n%s", test.want, output)
			}
		})
	}
}

func TestRenderChecksBackupsAndRestores(t *testing.T) {
	w := workspaceWith(t, map[string]string{
		"request.yaml": cluster + backup,
		"grown.yaml":   strings.Replace(restored, "replicas: 3", "replicas: 5", 1) + backup + contents,
	})
	w.run(1, "render request.yaml", "RestateBackup monday: would be Stalled")
	w.run(0, "render grown.yaml", "warning: unless RestateCluster prod exists, its restore is refused", "kind: StatefulSet")
}
