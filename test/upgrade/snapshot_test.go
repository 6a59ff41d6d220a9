//go:build linux

package upgrade

import (
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/restate-gitops/restate-operator/test/harness"
)

// snapshot is what an upgrade must not change.
// It leaves out the RestateVersions and the children's own labels and annotations, which a new operator may write.
type snapshot struct {
	ClusterReadySince time.Time
	Pods              map[string]podState
	// Workloads show a restart that Kubernetes has been asked for and has not carried out yet.
	Workloads     map[string]workloadState
	ConfigMaps    map[string]configMapState
	Registrations map[string]registration
}

type podState struct {
	UID      types.UID
	Restarts int32
}

type workloadState struct {
	UID      types.UID
	Replicas *int32
	Template corev1.PodTemplateSpec
}

type configMapState struct {
	UID  types.UID
	Data map[string]string
}

func takeSnapshot(cluster *Cluster) snapshot {
	cluster.Helper()
	return snapshot{
		ClusterReadySince: readySince(cluster),
		Pods:              readPods(cluster.World),
		Workloads:         readWorkloads(cluster.World),
		ConfigMaps:        readConfigMaps(cluster.World),
		Registrations:     awaitRegistrations(cluster.World),
	}
}

func list(w *World, into client.ObjectList) {
	w.Helper()
	w.Must(Bed.Client.List(w.Context(), into, client.InNamespace(w.Name)))
}

func readPods(w *World) map[string]podState {
	w.Helper()
	var pods corev1.PodList
	list(w, &pods)
	states := map[string]podState{}
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp != nil {
			continue
		}
		var restarts int32
		for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			restarts += container.RestartCount
		}
		states[pod.Name] = podState{UID: pod.UID, Restarts: restarts}
	}
	return states
}

func readWorkloads(w *World) map[string]workloadState {
	w.Helper()
	states := map[string]workloadState{}
	var statefulSets appsv1.StatefulSetList
	list(w, &statefulSets)
	for _, set := range statefulSets.Items {
		states["StatefulSet "+set.Name] = workloadState{set.UID, set.Spec.Replicas, set.Spec.Template}
	}
	var replicaSets appsv1.ReplicaSetList
	list(w, &replicaSets)
	for _, set := range replicaSets.Items {
		states["ReplicaSet "+set.Name] = workloadState{set.UID, set.Spec.Replicas, set.Spec.Template}
	}
	var jobs batchv1.JobList
	list(w, &jobs)
	for _, job := range jobs.Items {
		states["Job "+job.Name] = workloadState{job.UID, job.Spec.Parallelism, job.Spec.Template}
	}
	return states
}

func readConfigMaps(w *World) map[string]configMapState {
	w.Helper()
	var configMaps corev1.ConfigMapList
	list(w, &configMaps)
	states := map[string]configMapState{}
	for _, configMap := range configMaps.Items {
		states[configMap.Name] = configMapState{UID: configMap.UID, Data: configMap.Data}
	}
	return states
}

// narrowedTo drops what a later snapshot lacks, so that a comparison of the two overlooks the drained versions.
func (s snapshot) narrowedTo(later snapshot) snapshot {
	s.Pods = keepKeys(s.Pods, later.Pods)
	s.Workloads = keepKeys(s.Workloads, later.Workloads)
	s.ConfigMaps = keepKeys(s.ConfigMaps, later.ConfigMaps)
	s.Registrations = keepKeys(s.Registrations, later.Registrations)
	return s
}

func keepKeys[V any](all, wanted map[string]V) map[string]V {
	kept := maps.Clone(all)
	maps.DeleteFunc(kept, func(key string, _ V) bool {
		_, found := wanted[key]
		return !found
	})
	return kept
}
