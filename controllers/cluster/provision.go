package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	build "github.com/restate-gitops/restate-operator/internal/build/cluster"
	"github.com/restate-gitops/restate-operator/internal/nodes"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// provisionRecheck is a timer because pods are not watched, and get ready only after provisioning.
const provisionRecheck = 2 * time.Second

const founder = v1.ChildName + "-0"

// provision founds the cluster, unless there is any sign that it exists.
func (p *pass) provision(ctx context.Context) (outcome.Outcome, error) {
	status := &p.Object.Status
	spec := p.Object.Spec.Cluster
	if !spec.Provisions() || *p.live.Spec.Replicas == 0 {
		return proceed(nil)
	}
	if status.Provisioned {
		return p.checkDataIsThere(), nil
	}
	// Status goes with the object, but this mark stays with the data.
	exists := slices.ContainsFunc(p.claims(), func(claim *corev1.PersistentVolumeClaim) bool {
		return claim.Annotations[meta.ProvisionedAnnotation] != ""
	})
	if !exists {
		var unknown outcome.Outcome
		var err error
		if exists, unknown, err = p.askNodes(ctx); err != nil || (!exists && unknown.Objects()) {
			return unknown.Within(provisionRecheck), err
		}
	}
	if !exists {
		if err := p.node(founder).Provision(ctx, spec.Partitions, min(spec.Replication, *p.live.Spec.Replicas)); err != nil {
			return outcome.Fail(meta.ProvisioningFailed, "%v", err).Within(provisionRecheck), nil
		}
		p.Note(meta.Provisioned, "Provisioned the cluster through %s", founder)
	}
	status.Provisioned = true
	return p.protectData(ctx)
}

// checkDataIsThere objects to a provisioned cluster whose nodes all have empty volumes. A node that
// is only starting looks so for a moment.
func (p *pass) checkDataIsThere() outcome.Outcome {
	if !p.seen.Empty() || p.steady < 2*nodes.Settle {
		return outcome.Outcome{}
	}
	return outcome.Stall(meta.DataLost, "The cluster was provisioned, and now every node's volume is empty. It is not provisioned again. "+
		"Restore the volumes, or, to start without the data, delete the RestateCluster and its volumes and apply it again")
}

// askNodes reports whether any node has joined a cluster. unknown objects if one that might have cannot say.
func (p *pass) askNodes(ctx context.Context) (joined bool, unknown outcome.Outcome, err error) {
	pods, err := p.pods(ctx)
	if err != nil {
		return false, unknown, err
	}
	var running []string
	for _, pod := range pods {
		if pod.Status.Phase == corev1.PodRunning && pod.Spec.Subdomain == v1.HeadlessServiceName {
			running = append(running, pod.Name)
		}
	}
	needed := []string{founder}
	for _, claim := range p.claims() {
		// A volume that is older than this object can hold a cluster.
		if ordinal := build.OrdinalOf(claim); claim.CreationTimestamp.Before(&p.Object.CreationTimestamp) && ordinal < *p.live.Spec.Replicas {
			needed = append(needed, nodes.Name(ordinal))
		}
	}
	for _, name := range needed {
		if !slices.Contains(running, name) {
			unknown = outcome.First(unknown, outcome.Wait(meta.ProvisioningPodNotRunning, "Provisioning waits for pod %s to run", name))
		}
	}
	for _, name := range running {
		health, err := p.node(name).Health(ctx)
		if health.Incarnation != "" {
			return true, outcome.Outcome{}, nil
		}
		if err != nil {
			unknown = outcome.First(unknown, outcome.Wait(meta.ProvisioningFailed, "Provisioning waits for each running node to answer. %v", err))
		}
	}
	return false, unknown, nil
}

func (p *pass) node(pod string) restate.NodeClient {
	return p.settings.DialNode(fmt.Sprintf("%s.%s.%s.svc.%s:%d", pod, v1.HeadlessServiceName, p.Key.Name, p.settings.ClusterDNS, v1.NodePort))
}
