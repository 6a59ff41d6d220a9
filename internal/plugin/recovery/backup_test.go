package recovery

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
)

func TestABackupTakesItsDefaultsFromTheSchedule(t *testing.T) {
	const scheduled = `{backups: {schedule: "@daily", maxDowntime: 2m, volumeSnapshotClassName: fast}}`
	for _, test := range []struct {
		spec  string
		nodes int32
		given v1.BackupOptions
		want  string
	}{
		{`{}`, 1, v1.BackupOptions{}, "prod-20260105-030000 { }"},
		{`{}`, 3, v1.BackupOptions{}, "stops all 3 nodes"},
		{scheduled, 3, v1.BackupOptions{}, "{2m fast}"},
		{scheduled, 3, v1.BackupOptions{MaxDowntime: "30s"}, "{30s fast}"},
		{scheduled, 3, v1.BackupOptions{MaxDowntime: "soon"}, "must be a length of time"},
	} {
		c := parse[v1.RestateCluster](t, `{metadata: {name: prod}, spec: `+test.spec+`}`)
		b, err := NewBackup(c, test.nodes, "", test.given, time.Date(2026, 1, 5, 3, 0, 0, 0, time.UTC))
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintln(b.Name, b.Spec.BackupOptions)
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("got %q, and want %q", got, test.want)
		}
	}
}

func TestTheProgressOfABackup(t *testing.T) {
	for _, test := range []struct {
		status  string
		outcome Outcome
		want    string
	}{
		{`observedGeneration: -1`, Running, "Waiting for the operator"},
		{`observedGeneration: 1, phase: Cutting, conditions: [{type: Ready, message: 1 of 3}]`, Running, "Cutting: 1 of 3"},
		{`observedGeneration: 1, phase: Completed`, Succeeded, "is completed. No node was stopped."},
		{`observedGeneration: 1, phase: Completed, downtime: 12s`, Succeeded, "The nodes were down for 12s."},
		{`observedGeneration: 1, phase: Failed, downtime: 2m, ` + stalled, Failed, "restate-2 is dead. The nodes were down for 2m."},
		{`observedGeneration: 1, phase: Pending, ` + stalled, Failed, "is Stalled"},
	} {
		got := BackupProgress(parse[v1alpha1.RestateBackup](t, `status: {`+test.status+`}`))
		if got.Outcome != test.outcome || !strings.Contains(got.Message, test.want) {
			t.Errorf("got %+v, and want %v with %q", got, test.outcome, test.want)
		}
	}
}

func TestAnExportHoldsOnlyWhatARestoreNeeds(t *testing.T) {
	b := parse[v1alpha1.RestateBackup](t, `
metadata: {name: monday, uid: a, labels: {a: b}, annotations: {a: b}, finalizers: [a]}
spec:
  cluster: prod
  maxDowntime: 2m
  volumeSnapshotClassName: fast
  deletionPolicy: Delete
  attempt: {source: {nodes: 1}}
  contents: {takenAt: "2026-01-05T03:00:00Z", source: {nodes: 1}, volumes: [{driver: d, snapshotHandle: h}]}
status: {phase: Finishing}`)
	if _, err := Export(b); err == nil {
		t.Error("a backup that has not completed is exported")
	}
	b.Status.Phase = v1alpha1.BackupCompleted
	exported, err := Export(b)
	if err != nil {
		t.Fatal(err)
	}
	const want = `apiVersion: operator.restate.dev/v1alpha1
kind: RestateBackup
metadata:
  name: monday
spec:
  cluster: prod
  contents:
    source:
      nodes: 1
    takenAt: "2026-01-05T03:00:00Z"
    volumes:
    - driver: d
      snapshotHandle: h
  volumeSnapshotClassName: fast
`
	if got, err := yaml.Marshal(exported); err != nil || string(got) != want {
		t.Errorf("got %v and\n%s", err, got)
	}
}
