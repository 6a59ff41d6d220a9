// Package cluster reconciles RestateClusters.
package cluster

import (
	"context"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	build "github.com/restate-gitops/restate-operator/internal/build/cluster"
	"github.com/restate-gitops/restate-operator/internal/frame"
	"github.com/restate-gitops/restate-operator/internal/nodes"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/restate"
	"github.com/restate-gitops/restate-operator/internal/watch"
)

// Settings are the operator's flags that this controller needs.
type Settings struct {
	build.Settings
	ClusterDNS string
	DialNode   func(address string) restate.NodeClient
}

type controller struct {
	process       *frame.Process
	settings      Settings
	secrets       *watch.Secrets
	canaryRetries canaryRetries
	// steadiness holds that of each surveyed cluster.
	steadiness sync.Map
}

// pass is one reconciliation.
type pass struct {
	*frame.Pass[*v1.RestateCluster]
	*controller
	build build.Builder

	// headless is set once it has been applied. live is the StatefulSet as it is by now, or nil.
	headless *corev1.Service
	live     *appsv1.StatefulSet

	// The survey: what was seen, which node said so, and for how long nothing has moved.
	livePods  []corev1.Pod
	seen      nodes.Cluster
	asked     restate.NodeClient
	surveyErr error
	steady    time.Duration
	// surveyedGeneration is that of the StatefulSet whose revision the pods were compared with.
	surveyedGeneration int64

	// mismatch is a size that the cluster cannot have. Like storage, it is reported last.
	mismatch outcome.Outcome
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
	p.Object.Status.Shrink = nil
	result, err := p.run(ctx,
		p.protectData, // First, so that even a cluster with a bad spec survives a prune.
		p.checkSpec,
		p.ensureNamespace,
		p.findStatefulSet,
		p.ensureNetworkPolicies,
		p.ensureKeys,
		p.ensureBasics,
		p.ensureAWSIdentity,
		p.ensureSecurityGroups,
		p.ensureGCPIdentity,
		p.growVolumes,
		p.survey,
		p.markMembers,
		p.checkVersion,
		p.ensureStatefulSet,
		p.pruneConfigMaps,
		p.roll, // Before all that can wait for the nodes, since it may be what repairs them.
		p.provision,
		p.replicate,
		p.shrink,
		p.checkReadiness,
		p.checkServing,
	)
	if result.Class != outcome.Stalled {
		result = outcome.First(p.mismatch, result)
	}
	result = outcome.First(p.storage, result, outcome.Finish(meta.Reconciled, "All pods are ready and up to date"))
	if result.Class == outcome.Fault {
		return result, err
	}
	return result.Within(p.nextSurvey(result)), err
}

func (p *pass) run(ctx context.Context, steps ...step) (outcome.Outcome, error) {
	for _, step := range steps {
		if result, err := step(ctx); err != nil || result.Objects() {
			return result, err
		}
	}
	return proceed(nil)
}

// Forget ends the object's watches of Secrets, and drops its clocks.
func (c *controller) Forget(key types.NamespacedName) {
	c.secrets.Release(key)
	c.canaryRetries.Delete(key)
	c.steadiness.Delete(key)
}
