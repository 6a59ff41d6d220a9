// Package cluster reconciles RestateClusters.
package cluster

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	build "github.com/restate-gitops/restate-operator/internal/build/cluster"
	"github.com/restate-gitops/restate-operator/internal/frame"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/watch"
)

// Settings are the operator's flags that this controller needs.
type Settings struct {
	build.Settings
	ClusterDNS string
}

type controller struct {
	process       *frame.Process
	settings      Settings
	secrets       *watch.Secrets
	canaryRetries canaryRetries
}

// pass is one reconciliation.
type pass struct {
	*frame.Pass[*v1.RestateCluster]
	*controller
	build build.Builder

	// headless and nodes are set once they have been applied.
	headless *corev1.Service
	nodes    *appsv1.StatefulSet
	// storage is a storage change that was refused. It holds up nothing else, and is reported last.
	storage outcome.Outcome
}

// A step objects, with an outcome or an error, if the later ones must wait.
type step func(context.Context) (outcome.Outcome, error)

// proceed is the result of a step that can only fail.
func proceed(err error) (outcome.Outcome, error) { return outcome.Outcome{}, err }

func (c *controller) begin(framed *frame.Pass[*v1.RestateCluster]) *pass {
	return &pass{Pass: framed, controller: c, build: build.Builder{Cluster: framed.Object, Settings: c.settings.Settings}}
}

// Reconcile runs the steps until one objects.
func (c *controller) Reconcile(ctx context.Context, framed *frame.Pass[*v1.RestateCluster]) (outcome.Outcome, error) {
	p := c.begin(framed)
	for _, step := range []step{
		p.protectData, // First, so that even a cluster with a bad spec survives a prune.
		p.checkSpec,
		p.ensureNamespace,
		p.ensureNetworkPolicies,
		p.ensureKeys,
		p.ensureBasics,
		p.ensureAWSIdentity,
		p.ensureSecurityGroups,
		p.ensureGCPIdentity,
		p.growVolumes,
		p.ensureStatefulSet,
		p.pruneConfigMaps,
		p.provision,
		p.checkReadiness,
	} {
		if result, err := step(ctx); err != nil || result.Objects() {
			return outcome.First(p.storage, result), err
		}
	}
	return outcome.First(p.storage, outcome.Finish(meta.Reconciled, "All pods are ready and up to date")), nil
}

// Forget ends the object's watches of Secrets, and its canaries' back-off.
func (c *controller) Forget(key types.NamespacedName) {
	c.secrets.Release(key)
	c.canaryRetries.Delete(key)
}
