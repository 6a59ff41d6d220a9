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

// slowCall is how long a call may run before status reports it, and before the key of a routine call is saved.
const slowCall = 5 * time.Second

// durable is the state of a target's calls to a Restate handler.
//
// A call's idempotency key is saved in an annotation on the target before the call is sent, and removed once its
// result is in status. Sending the same key again attaches to the running call. A routine call is one that repeats
// the last call for a ready target. Its key is saved only if it is slow, so that idle targets cause no writes.
type durable struct {
	// key is the idempotency key of the call whose result is not known yet.
	key string
	// attempted is when the call was first sent, or first sent again after a failure.
	attempted time.Time
	// reply is where the attempt in flight will put its response.
	reply chan response
	// asked is the digest of the last call's inputs, and terminal is the terminal error that it ended with, if any.
	asked    [sha256.Size]byte
	terminal error
}

// callDurably calls a Restate handler without waiting for it. The target is enqueued when an attempt ends.
func (c *cycle) callDurably(ctx context.Context, request remote.Request) (answer, error) {
	d := &c.memory.durable
	savedKey := c.Object.GetAnnotations()[v1alpha1.CallAnnotation]
	select {
	case got := <-d.reply:
		d.reply = nil
		// A timeout only means that the handler is slow, so the next attempt attaches to the same call.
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
		isRepeat := asked == d.asked || d.asked == [sha256.Size]byte{}
		routine = isRepeat && kube.IsReady(c.Stored) && !c.finalizing
		*d = durable{key: c.keyPrefix() + rand.Text(), asked: asked}
		if strings.HasPrefix(savedKey, string(c.Object.GetUID())) {
			d.key = savedKey
		}
	} else {
		routine = d.reply != nil && c.Now.Sub(d.attempted) < slowCall
	}
	if !routine && savedKey != d.key {
		err := c.patchLocked(ctx, func(object *unstructured.Unstructured) {
			kube.SetAnnotation(object, v1alpha1.CallAnnotation, d.key)
		})
		if err != nil {
			return answer{}, err
		}
	}
	if d.reply == nil {
		if err := c.attempt(ctx, request); err != nil {
			return answer{}, err
		}
	}
	// Status stays as it is at first, so that an attempt which is about to fail again does not hide the last error.
	left := d.attempted.Add(slowCall).Sub(c.Now)
	if left > 0 {
		return answer{pending: result.KeepStatus().RequeueAfter(left)}, nil
	}
	handler := c.server.Restate
	// A durable call may last for days, and only its handler knows how long is too long.
	waiting := result.Expect(meta.HandlerRunning,
		"Waiting for %s/%s in Restate, which retries it if it fails", handler.Object, handler.Handler)
	return answer{pending: waiting}, nil
}

// keyPrefix starts each idempotency key of this generation. It tells those from the keys of an earlier
// generation, and from a key that was copied along with another object's annotations.
func (c *cycle) keyPrefix() string {
	return fmt.Sprintf("%s.%d.", c.Object.GetUID(), c.Object.GetGeneration())
}

// digest covers the inputs of a call, except for what this controller writes itself.
func (c *cycle) digest() [sha256.Size]byte {
	var versions []string
	for _, child := range c.ownedChildren() {
		versions = append(versions, child.GetResourceVersion())
	}
	metadata := c.foreignMetadata(c.Object)
	return sha256.Sum256(fmt.Append(nil, c.Object.GetGeneration(), metadata.Labels, metadata.Annotations, versions))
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
	reply := make(chan response, 1)
	key, enqueue := c.Key, c.reconciler.Enqueue
	d.reply = reply
	d.attempted = cmp.Or(d.attempted, c.Now)
	c.running.Go(func() {
		reply <- send()
		enqueue(key)
	})
	return nil
}

// conclude ends the call if the response comes from the handler. After any other response the call may still be
// running, so its key is kept for the next attempt.
func (c *cycle) conclude(got response) (answer, error) {
	d := &c.memory.durable
	var failure struct{ Message string }
	if got.status != http.StatusOK {
		_ = json.Unmarshal(got.body, &failure) // Only Restate's own message is echoed.
	}
	terminal := got.header.Get("X-Restate-Error-Source") == "invocation"
	if got.status != http.StatusOK && !terminal {
		refusal := fmt.Errorf("the ingress of Restate answered with %d: %s", got.status, failure.Message)
		return answer{}, cmp.Or(got.err, refusal)
	}

	outdated := !strings.HasPrefix(d.key, c.keyPrefix())
	d.key = ""
	c.Object.endsCall = true
	switch {
	case outdated && (terminal || got.err != nil):
		return answer{body: []byte("{}"), outdated: true}, nil
	case terminal:
		message := cmp.Or(failure.Message, "The handler ended with a terminal error")
		d.terminal = result.Invalid(meta.HandlerFailed, "%s", message)
		return answer{}, d.terminal
	}
	if d.asked != c.digest() {
		// The target or a child has changed during the call, and the handler has not seen that change yet.
		c.reconciler.Enqueue(c.Key)
	}
	return answer{body: got.body, outdated: outdated}, got.err
}

// removeCallKey removes the saved idempotency key of a call whose result is in status.
func (r *Runner) removeCallKey(ctx context.Context, request *reconciler.Request[*Target]) error {
	return request.Act(ctx, action.SetAnnotation(request.Object.Unstructured, v1alpha1.CallAnnotation, ""), nil)
}
