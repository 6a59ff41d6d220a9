package backup

import (
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
)

func scheduled(text string) *v1.RestateCluster {
	cluster := &v1.RestateCluster{ObjectMeta: metav1.ObjectMeta{Name: "prod", UID: "prod"}}
	cluster.Spec.Backups = &v1.Backups{Schedule: text, Keep: 2}
	return cluster
}

func TestAScheduleThatCannotWorkIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"0 3 * * *":                       "",
		"@daily":                          "",
		"CRON_TZ=Europe/Berlin 0 3 * * *": "",
		"0 0 3 * * *":                     "expected exactly 5 fields",
		"CRON_TZ=UTC":                     "no schedule",
		"@every 1h":                       "no fixed times",
		"0 3 31 2 *":                      "never comes",
	} {
		got := CheckSchedule(scheduled(text))
		if (got.Reason == meta.ScheduleRefused) != (want != "") || !strings.Contains(got.Message, want) {
			t.Errorf("%q gives %q, want %q", text, got.Message, want)
		}
	}
}

func TestWhichTimeIsDue(t *testing.T) {
	for text, want := range map[string]string{
		"0 3 * * *":                       "prod-20300101-0300",
		"* * * * *":                       "prod-20300101-0300",
		"CRON_TZ=Europe/Berlin 0 4 * * *": "prod-20300101-0300",
		"55 2 * * *":                      "prod-20300101-0255",
		"45 2 * * *":                      "",
		"1 3 * * *":                       "",
	} {
		var got string
		if due := DueTime(scheduled(text), now); !due.IsZero() {
			got = Scheduled(scheduled(text), due).Name
		}
		if got != want {
			t.Errorf("%q makes %q, want %q", text, got, want)
		}
	}
	young := scheduled("0 3 * * *")
	young.CreationTimestamp = metav1.NewTime(now)
	if due := DueTime(young, now); !due.IsZero() {
		t.Errorf("%s is due, which is before the cluster was created", due)
	}
}

// Each letter is a backup, the oldest first: Completed, Failed, Pending, or completed for an Earlier cluster.
func TestWhichBackupsExpire(t *testing.T) {
	cluster := scheduled("@daily")
	for history, want := range map[string]string{
		"CC":    "..",
		"CCC":   "x..",
		"CFFF":  ".xx.",
		"CCFC":  "x.x.",
		"CCP":   "...",
		"EEECC": ".....",
	} {
		var all []*v1alpha1.RestateBackup
		for day, letter := range history {
			b := Scheduled(cluster, now.AddDate(0, 0, day))
			switch letter {
			case 'F':
				b.Status.Phase, b.Spec.Attempt = v1alpha1.BackupFailed, &v1alpha1.BackupAttempt{}
			case 'E':
				b.Labels[meta.ScheduledByLabel] = "earlier"
				fallthrough
			case 'C':
				b.Status.Phase, b.Spec.Contents = v1alpha1.BackupCompleted, &v1alpha1.BackupContents{}
			}
			all = append(all, b)
		}
		got := []byte(strings.Repeat(".", len(all)))
		for _, b := range Expired(cluster, all) {
			got[slices.Index(all, b)] = 'x'
		}
		if string(got) != want {
			t.Errorf("of %s, %s expire, want %s", history, got, want)
		}
	}
}
