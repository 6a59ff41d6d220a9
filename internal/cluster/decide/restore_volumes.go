package decide

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/backup"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// restoreVolumes makes each node's claim from its snapshot, before there is a StatefulSet that would make empty ones.
func restoreVolumes(seen Observed) step {
	if !seen.IsRestoring() || seen.StatefulSet != nil {
		return step{}
	}
	var proof step
	// A drill's volumes are made only after the proof, so they stand for it.
	if seen.Cluster.Spec.IsDrill() && seen.restoreMark() == nil {
		proof = proveIsolation(seen)
	}
	return proof.then(func() step {
		restoring := result.Wait(meta.Restoring, "Making the volumes from RestateBackup %s", seen.Cluster.Spec.Restore.From)
		if actions := createVolumes(seen); len(actions) > 0 {
			return blocked(restoring.Requeue(), slices.Concat(action.List{action.Confirm{}}, noteDestination(seen), actions)...)
		}
		if actions := endIsolationCheck(seen); len(actions) > 0 {
			return blocked(restoring, actions...)
		}
		return step{}
	})
}

func createVolumes(seen Observed) (actions action.List) {
	builder, from := seen.Builder(), seen.RestoreSource()
	contents := from.Spec.Contents
	mark := restoreMark{
		From: from.Name, Original: from.Spec.Cluster, TakenAt: contents.TakenAt,
		Isolated: seen.Cluster.Spec.IsDrill(), Pending: true,
	}
	// With these, the cluster is never provisioned anew, and gets no image or name that cannot open the data.
	annotations := map[string]string{
		meta.RestoredAnnotation: mark.String(), meta.ProvisionedAnnotation: "true",
		meta.MembershipAnnotation: string(nodes.Member), meta.VersionAnnotation: contents.Source.RestateVersion,
		meta.ClusterNameAnnotation: contents.Source.ClusterName,
	}
	for i, volume := range contents.Volumes {
		ordinal := int32(i)
		if seen.claimOf(nodes.Name(ordinal)) != nil {
			continue
		}
		snapshot := builder.RestoreSnapshot(ordinal)
		content := backup.Content(from, volume, snapshot.Namespace, snapshot.Name)
		content.OwnerReferences = snapshot.OwnerReferences
		for _, object := range []kube.Object{content, snapshot} {
			isIt := func(live kube.Object) bool { return kube.Describe(live) == kube.Describe(object) }
			if !slices.ContainsFunc(seen.Restore.Objects, isIt) {
				actions = append(actions, action.Create{Object: object})
			}
		}
		actions = append(actions, action.Create{Object: builder.RestoredClaim(ordinal, annotations)})
	}
	return actions
}

// noteDestination keeps a second restore of the backup from using the snapshot destination that this one will write to.
func noteDestination(seen Observed) action.List {
	from, destination := seen.RestoreSource(), seen.Builder().Destination()
	if destination == "" {
		return nil
	}
	used := restoredTo(from)
	used[destination] = seen.Cluster.UID
	data, _ := json.Marshal(used) // It holds only text.
	return action.EditLocked(from, func(b *v1alpha1.RestateBackup) {
		kube.SetAnnotation(b, meta.RestoredToAnnotation, string(data))
	})
}

// finishRestore is for a cluster that serves. It also marks the volumes of the nodes that have joined since.
func finishRestore(seen Observed) step {
	mark := seen.restoreMark()
	if mark == nil {
		return step{}
	}
	var actions action.List
	for _, object := range seen.Restore.Objects {
		actions = append(actions, action.Delete{Object: object})
	}
	wasPending := mark.Pending
	mark.Pending, mark.Closed = false, seen.Cluster.Spec.Restore == nil
	for _, claim := range seen.volumes() {
		actions = append(actions, action.SetAnnotation(claim, meta.RestoredAnnotation, mark.String())...)
	}
	if !wasPending {
		isOlder := func(claim *corev1.PersistentVolumeClaim) bool { return volumeOf(seen, claim).Inherited }
		if !mark.Closed && !kube.IsReady(seen.Cluster) && slices.ContainsFunc(seen.volumes(), isOlder) {
			actions = append(actions, action.Warning(meta.SettingIgnored,
				"spec.restore is not applied again. The volumes were restored from RestateBackup %s earlier, and have all "+
					"that has happened since. To return to the backup, %s", mark.From, adviseFreshStart(seen)))
		}
		return do(actions...)
	}

	restored := action.Normal(meta.Restored, "Restored the state that RestateBackup %s has of %s",
		mark.From, mark.TakenAt.UTC().Format(time.RFC3339))
	actions = append(actions, restored)
	if missing := seen.Restore.MissingVersions; len(missing) > 0 {
		actions = append(actions, action.Warning(meta.VersionsMissing,
			"Restored invocations may be pinned to versions that no longer exist: %s. To let those finish, commit each "+
				"version's template again, and then the current one", strings.Join(missing, ", ")))
	}
	return blocked(result.Wait(meta.Restoring, "%s", restored.Note).Requeue(), actions...)
}
