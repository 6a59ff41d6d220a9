package decide

import (
	"errors"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/backup"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
)

func TestNothingButTheBackupTouchesStoppedNodes(t *testing.T) {
	stoppedUntil := func(until time.Duration) trait {
		return func(seen *Observed) {
			b := &v1alpha1.RestateBackup{ObjectMeta: metav1.ObjectMeta{Name: "b", UID: "b"}}
			b.Spec.MaxDowntime = "1m"
			writes := backup.Begin(b, v1alpha1.BackupSource{Nodes: 3}, seen.StatefulSet, now.Add(until-time.Minute))
			seen.Backups = append(seen.Backups, writes[0].(action.Patch).After.(*v1alpha1.RestateBackup))
			seen.StatefulSet = writes[1].(action.Patch).After.(*appsv1.StatefulSet)
		}
	}
	startedAgo := func(ago time.Duration) trait {
		return func(seen *Observed) {
			seen.StatefulSet = backup.StartNodes(seen.StatefulSet, now.Add(-ago))[0].(action.Patch).After.(*appsv1.StatefulSet)
		}
	}
	const start = "patch StatefulSet prod/restate"
	stopped := stoppedUntil(time.Second)
	checkSteps(t, holdForBackup, map[string]stepCase{
		"they stay down":                   {given(stopped), "", meta.BackingUp},
		"until the deadline":               {given(stoppedUntil(0)), start, meta.BackingUp},
		"or until the backup is gone":      {given(stopped, func(seen *Observed) { seen.Backups = nil }), start, meta.BackingUp},
		"they start on their template":     {given(stopped, startedAgo(time.Minute)), "", meta.BackingUp},
		"but a commit can still heal them": {given(stopped, startedAgo(time.Hour)), "", ""},
	})
}

func TestAFailedCallOfAReplacementHasItsOwnReason(t *testing.T) {
	next := nodes.Action{Kind: nodes.TrimLogs, IsReplacement: true}
	got := explain(&NodeError{Err: errors.New("access denied")}, next)
	if got.Reason != meta.ReplacementFailed || !strings.Contains(got.Message, "access denied. Check the snapshot store") {
		t.Errorf("gives %+v", got)
	}
}

func TestOnlyATimeThatStatusHasAnnouncedIsDue(t *testing.T) {
	for name, test := range map[string]struct {
		status *v1.BackupsStatus
		does   string
	}{
		"it was announced":       {&v1.BackupsStatus{NextAt: new(metav1.NewTime(now))}, "create RestateBackup prod-20300101-0000, event BackupScheduled"},
		"the schedule is new":    {nil, ""},
		"its backup was deleted": {&v1.BackupsStatus{NextAt: new(metav1.NewTime(now.AddDate(0, 0, 1)))}, ""},
	} {
		seen := observe()
		seen.Now, seen.Cluster.Spec.Backups, seen.Cluster.Status.Backups = now.Add(time.Second), &v1.Backups{Schedule: "@daily"}, test.status
		if got := describeActions(followSchedule(seen)); got != test.does {
			t.Errorf("%s: does %q", name, got)
		}
	}
}
