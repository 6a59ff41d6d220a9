package cluster

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/cluster/decide"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
	"github.com/restate-gitops/restate-operator/internal/restate/node"
)

// surveyAttempts is how many nodes are asked for a survey before a reconcile does without one.
const surveyAttempts = 2

// nodeReaders gives the client of a node's pod, with which nothing can be changed.
type nodeReaders func(pod string) node.Reader

// withNodes adds what Kubernetes says of each node, and what Restate does if the nodes may be asked.
func (r reader) withNodes(
	ctx context.Context, seen decide.Observed, readerOf nodeReaders,
) (_ decide.Observed, err error) {
	live := seen.StatefulSet
	if live == nil || *live.Spec.Replicas == 0 {
		return seen, nil
	}
	if decide.NeedsPods(seen) {
		if seen.Pods, err = r.Evidence(ctx, diagnose.OfStatefulSet(live)); err != nil {
			return seen, err
		}
		if seen.Topologies, err = r.topologies(ctx, seen.Pods.Pods); err != nil {
			return seen, err
		}
	}
	if seen.Builder().Surveyed() && seen.ClientCertificateErr == nil {
		seen.Nodes = withSurvey(ctx, readerOf, withHealth(ctx, readerOf, decide.DescribePods(seen)))
	}
	return seen, nil
}

// topologies reads the Nodes of the pods that wait for their location.
func (r reader) topologies(ctx context.Context, pods []corev1.Pod) (map[string]decide.Topology, error) {
	all := map[string]decide.Topology{}
	for _, pod := range pods {
		if !decide.AwaitsLocation(pod) {
			continue
		}
		var machine corev1.Node
		err := r.API.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, &machine)
		if err != nil && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
			return nil, err
		}
		all[pod.Spec.NodeName] = decide.Topology{Labels: machine.Labels, Err: err}
	}
	return all, nil
}

func withHealth(ctx context.Context, readerOf nodeReaders, cluster nodes.Cluster) nodes.Cluster {
	cluster.Pods = slices.Clone(cluster.Pods)
	var asking sync.WaitGroup
	for i, pod := range cluster.Pods {
		if !pod.Running {
			continue
		}
		asking.Go(func() {
			health, err := readerOf(pod.Name).Health(ctx)
			if err != nil {
				cluster.Pods[i].HealthErr = err
				return
			}
			cluster.Pods[i].Health = &health
		})
	}
	asking.Wait()
	return cluster
}

// withSurvey takes the first survey that a member gives. Those that are ready are asked first.
func withSurvey(ctx context.Context, readerOf nodeReaders, cluster nodes.Cluster) nodes.Cluster {
	var ready, others []string
	for _, pod := range cluster.Pods {
		if pod.HasJoined() && pod.Ready {
			ready = append(ready, pod.Name)
		} else if pod.HasJoined() {
			others = append(others, pod.Name)
		}
	}
	members := slices.Concat(ready, others)
	for _, name := range members[:min(len(members), surveyAttempts)] {
		cluster.Survey, cluster.SurveyErr = readerOf(name).Survey(ctx)
		if cluster.SurveyErr == nil {
			cluster.SurveyedBy = name
			break
		}
	}
	return cluster
}
