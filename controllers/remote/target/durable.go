package target

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/remote"
)

// slowCall is how long a call may run before status says so, and before even a routine one is noted.
const slowCall = 5 * time.Second

// durable is the state of a target's calls to a Restate handler.
//
// A call's idempotency key is noted on the target before it is sent, and removed once its result is
// in status. Sending the same key again attaches to the call. A routine call, which repeats the last
// one for a ready target, is noted only if it is slow: otherwise idle targets would cause writes.
type durable struct {
	// key is that of the call whose outcome is unknown.
	key string
	// attempted is when it was first sent, or first after a failure.
	attempted time.Time
	// reply is where the attempt in flight will put its response.
	reply chan response
	// asked is a digest of what the last call was about, and terminal its terminal error.
	asked    [sha256.Size]byte
	terminal error
}

// callDurably never waits for the handler. The target is woken when an attempt ends.
func (c *cycle) callDurably(ctx context.Context, request remote.Request) (answer, error) {
	d, noted := &c.memory.durable, c.Object.GetAnnotations()[v1alpha1.CallAnnotation]
	select {
	case got := <-d.reply:
		d.reply = nil
		// A slow handler just holds the request open.
		if !got.heldOpen {
			d.attempted = time.Time{}
			return c.conclude(got)
		}
	default:
	}

	routine := false
	if d.key == "" {
		asked := c.digest()
		if d.terminal != nil && asked == d.asked {
			return answer{}, d.terminal
		}
		routine = kube.IsReady(c.Stored) && !c.finalizing && (asked == d.asked || d.asked == [sha256.Size]byte{})
		*d = durable{key: c.keyPrefix() + rand.Text(), asked: asked}
		if strings.HasPrefix(noted, string(c.Object.GetUID())) {
			d.key = noted
		}
	} else {
		routine = d.reply != nil && c.Now.Sub(d.attempted) < slowCall
	}
	if !routine && noted != d.key {
		if err := c.edit(ctx, func(object *unstructured.Unstructured) { kube.SetAnnotation(object, v1alpha1.CallAnnotation, d.key) }); err != nil {
			return answer{}, err
		}
	}
	if d.reply == nil {
		if err := c.attempt(ctx, request); err != nil {
			return answer{}, err
		}
	}
	// An attempt that is about to fail again must not hide the last one's cause.
	if left := d.attempted.Add(slowCall).Sub(c.Now); left > 0 {
		return answer{pending: result.KeepStatus().RequeueAfter(left)}, nil
	}
	handler := c.server.Restate
	return answer{pending: result.Wait(meta.HandlerRunning, "Waiting for %s/%s in Restate, which retries it if it fails", handler.Object, handler.Handler)}, nil
}

// keyPrefix tells a call of this generation from one of an earlier one, or of an object that this one was copied from.
func (c *cycle) keyPrefix() string {
	return fmt.Sprintf("%s.%d.", c.Object.GetUID(), c.Object.GetGeneration())
}

// digest covers everything that a call is about, but for what this controller writes itself.
func (c *cycle) digest() [sha256.Size]byte {
	var versions []string
	for _, child := range c.ownedChildren() {
		versions = append(versions, child.GetResourceVersion())
	}
	return sha256.Sum256(fmt.Append(nil, c.Object.GetGeneration(), c.theirs(c.Object).Labels, c.theirs(c.Object).Annotations, versions))
}

func (c *cycle) attempt(ctx context.Context, request remote.Request) error {
	d := &c.memory.durable
	address, err := c.server.Restate.Address(c.Key, c.settings.ClusterDNS)
	if err != nil {
		return err
	}
	send, err := c.sender(ctx, address, request, d.key)
	if err != nil {
		return err
	}
	reply, key, wake := make(chan response, 1), c.Key, c.reconciler.Enqueue
	d.reply, d.attempted = reply, cmp.Or(d.attempted, c.Now)
	c.running.Go(func() {
		reply <- send()
		wake(key)
	})
	return nil
}

// conclude ends the call if the response is the handler's. Any other leaves its outcome unknown, and so keeps its key.
func (c *cycle) conclude(got response) (answer, error) {
	d := &c.memory.durable
	var failure struct{ Message string }
	if got.status != http.StatusOK {
		_ = json.Unmarshal(got.body, &failure) // Only Restate's own message is echoed.
	}
	terminal := got.header.Get("X-Restate-Error-Source") == "invocation"
	if got.status != http.StatusOK && !terminal {
		return answer{}, cmp.Or(got.err, fmt.Errorf("the ingress of Restate answered with %d: %s", got.status, failure.Message))
	}

	outdated := !strings.HasPrefix(d.key, c.keyPrefix())
	d.key, c.Object.settles = "", true
	switch {
	case outdated && (terminal || got.err != nil):
		return answer{body: []byte("{}"), outdated: true}, nil
	case terminal:
		d.terminal = result.Invalid(meta.HandlerFailed, "%s", cmp.Or(failure.Message, "The handler ended with a terminal error"))
		return answer{}, d.terminal
	}
	if d.asked != c.digest() {
		// What has woken the target meanwhile still needs its call.
		c.reconciler.Enqueue(c.Key)
	}
	return answer{body: got.body, outdated: outdated}, got.err
}

// settle removes the note of a call whose result is in status.
func (r *Runner) settle(ctx context.Context, request *reconciler.Request[*Target]) error {
	return request.Act(ctx, action.SetAnnotation(request.Object.Unstructured, v1alpha1.CallAnnotation, ""), nil)
}
