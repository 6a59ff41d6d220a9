package decide

import (
	"strings"
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
)

// restoring is a new cluster that is to start from a completed backup of the cluster "old".
func restoring(seen *Observed) {
	from := &v1alpha1.RestateBackup{ObjectMeta: metav1.ObjectMeta{Name: "b"}}
	from.Spec.Cluster, from.Status.Phase = "old", v1alpha1.BackupCompleted
	from.Spec.Contents = &v1alpha1.BackupContents{
		Source:  v1alpha1.BackupSource{ClusterName: "prod", RestateVersion: "1.8.1", Nodes: 1, SnapshotDestination: "s3://old"},
		Volumes: []v1alpha1.BackupVolume{{Driver: "csi", SnapshotHandle: "a", SizeBytes: 1000}},
	}
	seen.Cluster.Spec.Restore = &v1.Restore{From: "b"}
	seen.Backups, seen.Claims, seen.StatefulSet, seen.Children = []*v1alpha1.RestateBackup{from}, nil, nil, nil
}

func isolated(seen *Observed) { seen.Cluster.Spec.Restore.Isolated = true }

func restoredVolume(mark restoreMark) trait {
	return func(seen *Observed) {
		withClaim(0, nodes.Member)(seen)
		kube.SetAnnotation(seen.Claims[0], meta.RestoredAnnotation, mark.String())
	}
}

func TestWhatARestoreRefuses(t *testing.T) {
	spec := func(change func(*v1.RestateClusterSpec)) trait {
		return func(seen *Observed) { change(&seen.Cluster.Spec) }
	}
	destination := func(url string) trait {
		return spec(func(s *v1.RestateClusterSpec) { s.Cluster.Snapshots = &v1.Snapshots{Destination: url} })
	}
	original := func(replicas int32) trait {
		return func(seen *Observed) {
			other := &v1.RestateCluster{ObjectMeta: metav1.ObjectMeta{Name: "old"}}
			other.Spec.Compute.Replicas = &replicas
			seen.Clusters = append(seen.Clusters, other)
		}
	}
	usedBy := func(uid string) trait {
		return func(seen *Observed) {
			kube.SetAnnotation(seen.Backups[0], meta.RestoredToAnnotation, `{"s3://new":"`+uid+`"}`)
		}
	}
	noBackup := func(seen *Observed) { seen.Backups = nil }
	noField := spec(func(s *v1.RestateClusterSpec) { s.Restore = nil })
	const refused = meta.RestoreRefused
	for name, test := range map[string]struct {
		traits []trait
		reason meta.Reason
		says   string
	}{
		"nothing":                {nil, "", ""},
		"no backup":              {given(noBackup), meta.BackupNotFound, "spec.restore.from"},
		"an unfinished backup":   {given(func(seen *Observed) { seen.Backups[0].Status.Phase = v1alpha1.BackupFinishing }), meta.Restoring, "to be ready"},
		"too old an image":       {given(spec(func(s *v1.RestateClusterSpec) { s.Compute.Image = "restate:1.6.2" })), refused, "cannot open"},
		"another count":          {given(spec(func(s *v1.RestateClusterSpec) { s.Compute.Replicas = new(int32(3)) })), refused, "Set it to 1"},
		"another name":           {given(spec(func(s *v1.RestateClusterSpec) { s.ClusterName = new("new") })), refused, `clusterName to "prod"`},
		"small volumes":          {given(spec(func(s *v1.RestateClusterSpec) { s.Storage.StorageRequestBytes = 999 })), refused, "need 1k"},
		"the original's store":   {given(destination("s3://old/")), refused, "after the backup"},
		"an earlier restore's":   {given(destination("s3://new"), usedBy("other")), refused, "an earlier restore"},
		"its own, after a crash": {given(destination("s3://new"), usedBy("cluster")), "", ""},
		"a hidden destination": {
			given(spec(func(s *v1.RestateClusterSpec) {
				s.Compute.Env = []corev1.EnvVar{{Name: "RESTATE_WORKER__SNAPSHOTS__DESTINATION", ValueFrom: &corev1.EnvVarSource{}}}
			})), refused, "comes from a Secret",
		},
		"several nodes without a store": {
			given(spec(func(s *v1.RestateClusterSpec) { s.Compute.Replicas = new(int32(2)) }), func(seen *Observed) {
				seen.Backups[0].Spec.Contents.Volumes = make([]v1alpha1.BackupVolume, 2)
			}), refused, "needs a snapshot store",
		},
		"a running original":      {given(original(1)), refused, "RestateCluster old still runs"},
		"a stopped original":      {given(original(0)), "", ""},
		"its last pods":           {given(func(seen *Observed) { seen.Restore.OriginalPods = make([]corev1.Pod, 1) }), meta.Restoring, "to stop"},
		"a drill beside it":       {given(original(1), isolated), "", ""},
		"volumes with data":       {given(withClaim(0, nodes.Member)), refused, "never changes a cluster that has volumes"},
		"those of another backup": {given(restoredVolume(restoreMark{From: "a"})), refused, "give up their data for that of RestateBackup b"},
		"a StatefulSet that is going": {
			given(func(seen *Observed) {
				seen.StatefulSet = seen.Builder().StatefulSet()
				seen.StatefulSet.DeletionTimestamp = &metav1.Time{Time: now}
			}), meta.Restoring, "old StatefulSet",
		},
		"a second time":          {given(restoredVolume(restoreMark{From: "b", Closed: true})), refused, "never changes"},
		"volumes, and no backup": {given(withClaim(0, nodes.Member), noBackup), refused, "Nor is there a completed"},
		"a snapshot that is gone": {
			given(restoredVolume(restoreMark{From: "b", Pending: true}), func(seen *Observed) {
				status := &snapshotv1.VolumeSnapshotContentStatus{Error: &snapshotv1.VolumeSnapshotError{Message: new("no such id")}}
				seen.StatefulSet, seen.Restore.Objects = seen.Builder().StatefulSet(), []kube.Object{&snapshotv1.VolumeSnapshotContent{Status: status}}
			}), meta.SnapshotsNotReady, "no such id",
		},
		"a drill's volumes":                  {given(restoredVolume(restoreMark{From: "b", Isolated: true}), noField), refused, "cannot change"},
		"giving up halfway":                  {given(restoredVolume(restoreMark{From: "b", Pending: true}), noField), refused, "has not ended"},
		"one that has ended needs no backup": {given(restoredVolume(restoreMark{From: "b"}), noBackup, original(1)), "", ""},
	} {
		got := checkRestore(observe(append(given(restoring), test.traits...)...))
		if got.result.Reason != test.reason || !strings.Contains(got.result.Message, test.says) || len(got.actions) > 0 {
			t.Errorf("%s: gives %s %q, want %s %q", name, got.result.Reason, got.result.Message, test.reason, test.says)
		}
	}
}

func TestTheVolumesComeBeforeTheNodes(t *testing.T) {
	const create = "confirm, create VolumeSnapshotContent restore-cluster-0, create VolumeSnapshot prod/restore-cluster-0, " +
		"create PersistentVolumeClaim prod/storage-restate-0"
	proven := func(seen *Observed) {
		probe := seen.Builder().IsolationProbe("10.0.0.1")
		probe.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobComplete, Status: corev1.ConditionTrue}}
		seen.Children = append(seen.Children, probe)
	}
	made := restoredVolume(restoreMark{From: "b", Pending: true})
	checkSteps(t, restoreVolumes, map[string]stepCase{
		"they are made":             {given(restoring), create, meta.Restoring},
		"then the nodes may start":  {given(restoring, made), "", ""},
		"a drill needs its proof":   {given(restoring, isolated), "apply Job prod/restate-isolation-target", meta.CheckingIsolation},
		"and gets its volumes then": {given(restoring, isolated, proven), create, meta.Restoring},
		"the probe goes first":      {given(restoring, isolated, proven, made), "delete Job prod/restate-isolation-probe", meta.Restoring},
	})
}

func TestARestoreNamesTheVersionsThatAreGone(t *testing.T) {
	seen := observe(restoring, restoredVolume(restoreMark{From: "b", Pending: true}))
	seen.Restore.MissingVersions = []string{"shop/cart-1"}
	actions := finishRestore(seen).actions
	if last := actions[len(actions)-1].(action.Event); last.Reason != meta.VersionsMissing || !strings.Contains(last.Note, "shop/cart-1") {
		t.Errorf("the last action is %+v", last)
	}
}

func TestAnOriginalDoesNotStartBesideItsRestoredCopy(t *testing.T) {
	stopped := func(seen *Observed) { seen.StatefulSet.Spec.Replicas = new(int32(0)) }
	copied := func(restore v1.Restore) trait {
		return func(seen *Observed) {
			other := &v1.RestateCluster{ObjectMeta: metav1.ObjectMeta{Name: "copy"}}
			other.Spec.ClusterName, other.Spec.Restore = new("prod"), &restore
			other.Status.Restore, other.Status.VolumeBytes = &v1.RestoreStatus{}, 1
			seen.Clusters = append(seen.Clusters, other)
		}
	}
	checkSteps(t, checkTwin, map[string]stepCase{
		"the copy runs":       {given(stopped, copied(v1.Restore{})), "", meta.RestoreRefused},
		"it is only a drill":  {given(stopped, copied(v1.Restore{Isolated: true})), "", ""},
		"it is never stopped": {given(copied(v1.Restore{})), "", ""},
	})
}
