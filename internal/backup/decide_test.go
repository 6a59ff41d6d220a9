package backup

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
)

var now = time.Date(2030, 1, 1, 3, 0, 30, 0, time.UTC)

type trait func(*Observed)

func given(traits ...trait) []trait { return traits }

// observe returns a new backup of a ready cluster of two nodes, under some traits.
func observe(traits ...trait) Observed {
	cluster := &v1.RestateCluster{ObjectMeta: metav1.ObjectMeta{Name: "prod"}}
	cluster.Spec.Compute.Replicas = new(int32(2))
	kube.SetCondition(cluster, kube.Condition{Type: meta.ReadyCondition, Holds: true}, now)
	b := &v1alpha1.RestateBackup{ObjectMeta: metav1.ObjectMeta{Name: "b", UID: "b"}}
	b.Spec.Cluster, b.Spec.MaxDowntime = "prod", "1m"
	seen := Observed{Backup: b, Now: now, Clusters: []*v1.RestateCluster{cluster}}
	seen.Classes = make([]snapshotv1.VolumeSnapshotClass, 1)
	seen.Classes[0].Name, seen.Classes[0].Annotations = "standard", map[string]string{DefaultClassAnnotation: "true"}
	for _, apply := range traits {
		apply(&seen)
	}
	return seen
}

// begun carries out what the cluster's controller does for a number of nodes.
func begun(count int32) trait {
	return func(seen *Observed) {
		seen.StatefulSet = &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "prod", Name: "restate"}}
		seen.StatefulSet.Spec.Replicas, seen.StatefulSet.Spec.Template.Spec.TerminationGracePeriodSeconds = &count, new(int64(30))
		source := v1alpha1.BackupSource{Nodes: count, SnapshotDestination: "s3://b"}
		for _, write := range Begin(seen.Backup, source, seen.StatefulSet, now) {
			switch after := write.(action.Patch).After.(type) {
			case *v1alpha1.RestateBackup:
				seen.Backup = after
			case *appsv1.StatefulSet:
				after.Generation, after.Status.ObservedGeneration = 1, 1
				seen.StatefulSet = after
			}
		}
	}
}

var stopped = begun(2)

func after(duration time.Duration) trait {
	return func(seen *Observed) { seen.Now = now.Add(duration) }
}

func podRuns(seen *Observed) { seen.Pods = make([]corev1.Pod, 1) }

// cut gives each snapshot a content that is cut, and already retained.
func cut(seen *Observed) {
	seen.Snapshots = VolumeSnapshots(seen.Backup)
	for i, snapshot := range seen.Snapshots {
		content := Content(seen.Backup, v1alpha1.BackupVolume{Driver: "csi", SnapshotHandle: fmt.Sprint(i)}, "prod", snapshot.Name)
		content.Labels = ContentLabels(seen.Backup)
		content.Status = &snapshotv1.VolumeSnapshotContentStatus{CreationTime: new(now.UnixNano()), ReadyToUse: new(true)}
		seen.Contents = append(seen.Contents, content)
	}
}

func noted(seen *Observed) { seen.Backup.Spec.Contents = ContentsOf(*seen) }

func released(seen *Observed) { seen.StatefulSet.Annotations = nil }

func failedWith(message string) trait {
	return func(seen *Observed) {
		seen.Snapshots[0].Status = &snapshotv1.VolumeSnapshotStatus{Error: &snapshotv1.VolumeSnapshotError{Message: &message}}
	}
}

type planCase struct {
	traits []trait
	// does lists each action's verb and kind.
	does   string
	reason meta.Reason
	says   string
}

func checkPlans(t *testing.T, decide func(Observed) Plan, cases map[string]planCase) {
	t.Helper()
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			got := decide(observe(test.traits...))
			var does []string
			for _, next := range got.Actions {
				words := strings.Fields(next.Describe())
				does = append(does, strings.Join(words[:min(2, len(words))], " "))
			}
			described := strings.Join(slices.Compact(does), ", ")
			if described != test.does || got.Result.Reason != test.reason || !strings.Contains(got.Result.Message, test.says) {
				t.Errorf("does %q and says %s %q, want %q and %s %q", described, got.Result.Reason, got.Result.Message, test.does, test.reason, test.says)
			}
		})
	}
}

const startsNodes = "patch StatefulSet"

func TestWhatABackupWaitsFor(t *testing.T) {
	cluster := func(change func(*v1.RestateCluster)) trait { return func(seen *Observed) { change(seen.Clusters[0]) } }
	noDowntime := func(seen *Observed) { seen.Backup.Spec.MaxDowntime = "" }
	suspended := cluster(func(c *v1.RestateCluster) { kube.SetAnnotation(c, meta.ReconcileAnnotation, meta.ReconcileDisabled) })
	overdue := func(seen *Observed) { seen.Backup.Status.StartBefore = new(metav1.NewTime(now)) }
	checkPlans(t, Reconcile, map[string]planCase{
		"its turn":                       {nil, "", meta.BackupPending, "its turn"},
		"a cluster":                      {given(func(seen *Observed) { seen.Clusters = nil }), "", meta.ClusterNotFound, "spec.cluster"},
		"the end of a suspension":        {given(suspended), "", meta.BackupPending, "Resume it"},
		"but not for ever":               {given(suspended, overdue), "patch RestateBackup", meta.BackupFailed, "within 10m0s. RestateCluster prod is suspended"},
		"a new spec gets its time again": {given(overdue, func(seen *Observed) { seen.Backup.Generation++ }), "", meta.BackupPending, ""},
		"nor again after its status is lost": {
			given(func(seen *Observed) { kube.SetAnnotation(seen.Backup, meta.GivenUpAnnotation, specDigest(seen.Backup)) }),
			"", meta.BackupFailed, "could not begin",
		},
		"several nodes need a downtime": {given(noDowntime), "", meta.BackupRefused, "spec.maxDowntime"},
		"a class that exists": {
			given(func(seen *Observed) { seen.Backup.Spec.VolumeSnapshotClassName = "standrd" }), "", meta.BackupRefused, "standrd does not exist",
		},
		"or a default one":    {given(func(seen *Observed) { seen.Classes[0].Annotations = nil }), "", meta.BackupRefused, "no default"},
		"one node needs none": {given(noDowntime, cluster(func(c *v1.RestateCluster) { c.Spec.Compute.Replicas = nil })), "", meta.BackupPending, ""},
		"metadata elsewhere is refused": {
			given(cluster(func(c *v1.RestateCluster) { c.Spec.Config = "[metadata-client]\ntype = 'etcd'" })), "", meta.BackupRefused, "external store",
		},
	})
}

func TestTakingABackup(t *testing.T) {
	scaled := func(seen *Observed) { seen.StatefulSet.Generation++ }
	checkPlans(t, Reconcile, map[string]planCase{
		"1. the pods must go":                      {given(stopped, podRuns), "", meta.BackingUp, "to stop"},
		"2. the snapshots are asked for":           {given(stopped), "create VolumeSnapshot", meta.BackingUp, "to cut"},
		"3. they are noted before the nodes start": {given(stopped, cut), "patch RestateBackup, " + startsNodes, "", ""},
		"4. a crash in between is harmless":        {given(stopped, cut, noted), startsNodes, meta.BackingUp, "serve again"},
		"5. it is complete":                        {given(stopped, cut, noted, released), "confirm, event BackupCompleted", meta.BackupCompleted, "2030-01-01T03:00:30Z"},
		"one node keeps running":                   {given(begun(1), podRuns), "create VolumeSnapshot", meta.BackingUp, "to cut"},
		"a class that deletes is overruled": {
			given(stopped, cut, noted, released, func(seen *Observed) {
				seen.Contents[1].Spec.DeletionPolicy, seen.Backup.Status.Phase = snapshotv1.VolumeSnapshotContentDelete, v1alpha1.BackupCompleted
			}), "patch VolumeSnapshotContent", meta.BackupCompleted, "",
		},

		"the time is up":    {given(stopped, cut, after(time.Minute)), startsNodes, meta.BackupFailed, "maxDowntime of 1m"},
		"the storage fails": {given(stopped, cut, failedWith("no quota")), startsNodes, meta.BackupFailed, "no quota"},
		"a lost race is no failure": {
			given(stopped, cut, failedWith("the object has been modified")), "patch RestateBackup, " + startsNodes, "", "",
		},
		"a node may have run":         {given(stopped, cut, scaled), startsNodes, meta.BackupFailed, "may have run"},
		"a node may have been killed": {given(stopped, after(30*time.Second)), startsNodes, meta.BackupFailed, "only in the snapshot store"},
		"the stop may follow":         {given(stopped, released), "", meta.BackingUp, "to stop"},
		"but not much later":          {given(stopped, cut, released, after(stopTimeout)), "", meta.BackupFailed, "interrupted"},
		"the one node gets others": {
			given(begun(1), cut, func(seen *Observed) { seen.StatefulSet.Spec.Replicas = new(int32(3)) }), "", meta.BackupFailed, "grew",
		},
		"a failed one leaves nothing": {
			given(stopped, cut, func(seen *Observed) { seen.Backup.Status.Phase = v1alpha1.BackupFailed }),
			startsNodes + ", patch VolumeSnapshotContent, delete VolumeSnapshot, delete VolumeSnapshotContent", meta.BackupFailed, "",
		},
	})
}

func TestABackupFromGitAsksTheDriver(t *testing.T) {
	imported := func(seen *Observed) { seen.Backup.Spec.Attempt, seen.StatefulSet = nil, nil }
	unknown := func(seen *Observed) {
		seen.Contents[0].Status = &snapshotv1.VolumeSnapshotContentStatus{Error: &snapshotv1.VolumeSnapshotError{Message: new("not found")}}
	}
	checkPlans(t, Reconcile, map[string]planCase{
		"it makes the contents": {
			given(stopped, cut, noted, imported, func(seen *Observed) { seen.Contents = nil }), "create VolumeSnapshotContent", meta.SnapshotsNotReady, "Asking",
		},
		"the storage lacks one": {given(stopped, cut, noted, imported, unknown), "", meta.SnapshotsNotReady, "cannot be used: not found"},
	})
}

func TestDeletingABackup(t *testing.T) {
	const deletes = "patch VolumeSnapshotContent, delete VolumeSnapshot, delete VolumeSnapshotContent"
	policy := func(seen *Observed) { seen.Backup.Spec.DeletionPolicy = v1.Delete }
	inUse := func(seen *Observed) { seen.Clusters[0].Spec.Restore = &v1.Restore{From: "b"} }
	checkPlans(t, Deletion, map[string]planCase{
		"the snapshots are kept":  {given(stopped, cut, noted, released), "confirm, event DataRetained", meta.DataRetained, ""},
		"unless the spec says so": {given(stopped, cut, noted, released, policy), "confirm, " + deletes, meta.DataDeleted, ""},
		"and no other backup has them": {
			given(stopped, cut, noted, released, policy, func(seen *Observed) {
				seen.Backups = []*v1alpha1.RestateBackup{seen.Backup, {ObjectMeta: metav1.ObjectMeta{Name: "copy"}, Spec: seen.Backup.Spec}}
			}), "confirm, event DataRetained", meta.DataRetained, "RestateBackup copy",
		},
		"a restore ends first": {given(stopped, cut, noted, released, policy, inUse), "confirm", meta.Restoring, "prod"},
		"stopped nodes start":  {given(stopped, cut), "confirm, " + startsNodes + ", " + deletes, meta.DataDeleted, ""},
	})
}

func TestABackupHoldsTheVersionsThatWereNotRetiredWhenItBegan(t *testing.T) {
	record := func(name string, endpoint v1beta1.Endpoint, state v1beta1.VersionState, since time.Duration) v1alpha1.RestateVersion {
		r := v1alpha1.RestateVersion{ObjectMeta: metav1.ObjectMeta{Name: name}}
		r.Spec.Registrations = []v1alpha1.Registration{{Endpoint: endpoint}}
		r.Status.State, r.Status.Since = state, metav1.NewTime(now.Add(since))
		return r
	}
	prod := v1beta1.Endpoint{Cluster: "prod"}
	var got []string
	for _, version := range versionsIn(observe(stopped).Backup, []v1alpha1.RestateVersion{
		record("latest", prod, v1beta1.VersionLatest, -time.Hour),
		record("retired before", prod, v1beta1.VersionRetired, -time.Second),
		record("retired since", prod, v1beta1.VersionRetired, 0),
		record("by Service", v1beta1.Endpoint{Service: &v1beta1.ServiceReference{Namespace: "prod"}}, v1beta1.VersionDraining, 0),
		record("by URL", v1beta1.Endpoint{URL: "http://restate.prod:9070"}, v1beta1.VersionDraining, 0),
		record("elsewhere", v1beta1.Endpoint{URL: "http://restate.production.svc:9070"}, v1beta1.VersionLatest, 0),
	}) {
		got = append(got, version.Name)
	}
	if want := []string{"latest", "retired since", "by Service", "by URL"}; !slices.Equal(got, want) {
		t.Errorf("holds %q, want %q", got, want)
	}
}
