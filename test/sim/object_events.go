package sim

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
)

const recordKind = "RestateVersion"

// objectEvents are what people and tools do to the operator's objects behind its back.
func objectEvents() []eventKind {
	deleting := func(kinds ...string) eventKind {
		return onApp(1, fixed("delete each "+strings.Join(kinds, " and "), func(a *app) { a.deleteAll(kinds) }))
	}
	return []eventKind{
		deleting(recordKind),
		deleting("ReplicaSet", "Configuration"),
		deleting("Service", "Route", "Job", "HorizontalPodAutoscaler"),
		deleting("ConfigMap"),
		onApp(1, fixed("a person scales each ReplicaSet to 0", (*app).scaleToZero)),
		onApp(1, fixed("its records are restored from a backup", (*app).restoreRecords)),
		onApp(1, fixed("its namespace is restored from a backup", func(a *app) { a.restoreObjects(a.namespace, "") })),
	}
}

func kindOf(object client.Object) string { return scheme.KindOf(object).Kind }

func (a *app) deleteAll(kinds []string) {
	// Nothing writes the records of a suspended deployment again, and docs/operator.md says what that costs.
	if d := a.stored(); d != nil && meta.Suspended(d) && slices.Contains(kinds, recordKind) {
		return
	}
	for _, object := range a.api.All(a.namespace) {
		if slices.Contains(kinds, kindOf(object)) {
			a.api.Delete(kubemodel.User, object, "")
		}
	}
}

func (a *app) restoreRecords() {
	// Without a RestateDeployment, replacing a record loses its copies of config, as docs/deletion.md says.
	if a.stored() == nil && slices.ContainsFunc(a.records(), build.HasCopies) {
		return
	}
	a.restoreObjects(a.namespace, recordKind)
}

func (a *app) scaleToZero() {
	for _, set := range kubemodel.List[appsv1.ReplicaSet](a.api, a.namespace) {
		// An admission policy may refuse it.
		_ = kubemodel.Update(a.api, set, func(set *appsv1.ReplicaSet) { set.Spec.Replicas = new(int32(0)) })
	}
}

// awaitsCollection reports whether an object has outlived all its owners. A backup from that moment brings it back as
// nobody's, as docs/testing.md says.
func (w *world) awaitsCollection(object client.Object) bool {
	isOwner := func(other client.Object) bool { return kube.IsOwnedBy(object, other.GetUID()) }
	return len(object.GetOwnerReferences()) > 0 && !slices.ContainsFunc(w.api.All(""), isOwner)
}

// restoreObjects replaces the objects of a kind in a namespace, or all of them, as a backup tool does:
// with new UIDs, and without status, owners and managed fields. The backup is of this very moment.
func (w *world) restoreObjects(namespace, kind string, others ...client.Object) {
	objects := slices.Concat(others, w.api.All(namespace))
	// A backup tool leaves out what is being deleted, which would be a deletion and no restore.
	if w.namespaceIsGoing(namespace) || slices.ContainsFunc(objects, func(object client.Object) bool {
		return isGoing(object) && kindOf(object) != "Pod"
	}) {
		return
	}
	if kind == "" && slices.ContainsFunc(objects, w.awaitsCollection) {
		return
	}

	w.ledger.restoring = true
	defer func() { w.ledger.restoring = false }()
	for _, object := range objects {
		// A VolumeSnapshot that was made again would be a request for a new snapshot.
		if (kind != "" && kindOf(object) != kind) || kindOf(object) == "VolumeSnapshot" {
			continue
		}
		w.api.Erase(object)
		// Their controllers make these again.
		if slices.Contains([]string{"Pod", "ControllerRevision", "Revision"}, kindOf(object)) {
			continue
		}
		restored := kubemodel.WithoutStatus(object)
		restored.SetOwnerReferences(nil)
		restored.SetManagedFields(nil)
		if err := w.api.CreateAs("velero", restored); err != nil {
			panic(err)
		}
		if disk, written := w.nodes.Disks[object.GetUID()]; written {
			w.nodes.Disks[restored.(*corev1.PersistentVolumeClaim).UID] = disk
		}
	}
}
