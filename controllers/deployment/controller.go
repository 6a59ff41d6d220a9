// Package deployment reconciles RestateDeployments: it runs, registers, drains and removes their versions.
package deployment

import (
	"cmp"
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/frame"
	"github.com/restate-gitops/restate-operator/internal/observer"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/restate"
	"github.com/restate-gitops/restate-operator/internal/watch"
)

// Settings are the operator's flags that this controller needs.
type Settings struct {
	ClusterDNS      string
	Dialer          *restate.Dialer
	SnapshotSecrets bool
}

// controller holds what lasts between passes. None of it is needed after a crash.
type controller struct {
	process         *frame.Process
	clusterDNS      string
	cache           *watch.Cache
	snapshotSecrets bool
	secrets         *watch.Secrets
	configMaps      *watch.ConfigMaps
	dialer          *restate.Dialer
	observers       *observer.Pool
	// promotions holds, by object, the id that an unconfirmed promotion superseded.
	promotions sync.Map
	// nextMoves holds, by object, when its invocations may next be moved.
	nextMoves sync.Map
}

// pass is one reconciliation, with what it has gathered.
type pass struct {
	*frame.Pass[*v1beta1.RestateDeployment]
	*controller

	// versions are newest first. current is nil in a deletion, and if the spec cannot work.
	versions []*tracked
	current  *tracked
	// rejected is the spec's version if that has failed its analysis. current is then the one before it.
	rejected *tracked
	// gateJob names the Job that the current version waits for.
	gateJob string
	// servers are the Restates that the spec or a record names.
	servers                     []*server
	secretsRead, configMapsRead []types.NamespacedName

	// wroteRouting is true once what was observed of Restate is out of date.
	wroteRouting bool
	// inTeardown is true in a terminating namespace.
	inTeardown bool
	// retryAfter asks for another pass after a failure that was only warned of.
	retryAfter time.Duration
}

func (c *controller) begin(framed *frame.Pass[*v1beta1.RestateDeployment]) *pass {
	return &pass{Pass: framed, controller: c}
}

// Reconcile rolls out the version that the spec describes. Old versions drain whatever becomes of that.
func (c *controller) Reconcile(ctx context.Context, framed *frame.Pass[*v1beta1.RestateDeployment]) (outcome.Outcome, error) {
	p := c.begin(framed)
	if err := p.gather(ctx); err != nil {
		return outcome.Outcome{}, err
	}
	p.Object.Status.Rollout = nil
	result, rolloutErr := p.runCurrent(ctx)
	if err := p.observe(ctx); err != nil {
		return result, err
	}
	defer p.follow(ctx)
	if failed, err := p.restoreSettings(ctx, false); failed.Objects() || err != nil {
		return failed, err
	}
	if rolloutErr == nil && !result.Objects() {
		result, rolloutErr = p.route(ctx)
	}

	next, drainErr := p.drainOld(ctx)
	result = p.reportRejection(result).Within(next).Within(p.moveInvocations(ctx))
	p.warnOfLostConfig(ctx)
	p.serveLatest(ctx)
	p.reportVersions()
	return result.Within(p.retryAfter), cmp.Or(rolloutErr, drainErr, p.stopStaleGates(ctx))
}

// Forget ends the object's questions to Restate.
func (c *controller) Forget(key types.NamespacedName) {
	c.observers.Follow(key, nil)
	c.secrets.Release(key)
	c.configMaps.Release(key)
	c.promotions.Delete(key)
	c.nextMoves.Delete(key)
}
