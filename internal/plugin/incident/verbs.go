package incident

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

const (
	// callsAtOnce keeps a large selection from crowding out Restate's other work.
	callsAtOnce = 8
	// pauseTimeout is how long a move waits for a running invocation to pause.
	pauseTimeout = 10 * time.Second
)

// Verb is something that is done to each of some invocations.
type Verb struct {
	// Skips says why it does not apply to an invocation, or gives "".
	Skips func(Invocation) string
	Do    func(context.Context, Invocation) error
}

func skipsNone(Invocation) string { return "" }

// The verbs that need no argument.
var (
	Cancel = Verb{skipsNone, func(ctx context.Context, i Invocation) error { return i.server.Cancel(ctx, i.ID) }}
	Kill   = Verb{skipsNone, func(ctx context.Context, i Invocation) error { return i.server.Kill(ctx, i.ID) }}
	Resume = Verb{skipsResume, func(ctx context.Context, i Invocation) error { return i.server.Wake(ctx, i.ID) }}
)

func skipsResume(i Invocation) string {
	if slices.Contains([]string{restate.Scheduled, restate.Queued, restate.Running}, i.State) {
		return "they are running, or have not begun"
	}
	return ""
}

// Move returns the verb that pins invocations to another version. name is empty for the one that serves.
func Move(records []*v1alpha1.RestateVersion, name string) (_ Verb, to *v1alpha1.RestateVersion, err error) {
	if to, err = NamedOrServing(records, name); err != nil {
		return Verb{}, nil, err
	}
	if state := to.Status.State; state != v1beta1.VersionLatest && state != v1beta1.VersionDraining {
		return Verb{}, nil, fmt.Errorf("%s is %s, so no pod would run the invocations. Revert to it in Git first",
			to.Name, state)
	}
	skips := func(i Invocation) string {
		switch {
		case i.Version == to.Name:
			return "they are on " + to.Name + " already"
		case !i.Pinned && i.State == restate.Running:
			return "they are not pinned. To end their attempts, run kubectl restate restart with --version " + i.Version
		case !i.Pinned:
			return "they are not pinned, so their next attempt goes to the version that serves"
		case i.server.idOffering(to, i.service) == "":
			return to.Name + " does not offer their service in their Restate"
		}
		return ""
	}
	return Verb{skips, func(ctx context.Context, i Invocation) error {
		return i.server.move(ctx, i.ID, i.server.idOffering(to, i.service))
	}}, to, nil
}

// idOffering returns a version's deployment id in this Restate, if it offers a service there.
func (s *Server) idOffering(version *v1alpha1.RestateVersion, service string) string {
	for _, entry := range version.Spec.Registrations {
		if slices.Contains(s.routing.Deployments[entry.DeploymentID].Services, service) {
			return entry.DeploymentID
		}
	}
	return ""
}

func (s *Server) move(ctx context.Context, invocation, deployment string) error {
	if isMoved, err := s.Resume(ctx, invocation, deployment); isMoved || err != nil {
		return err
	}
	// Restate gives the same answer for one that has ended and for one that must be paused first.
	now, err := s.Invocations(ctx, deployment, []string{invocation})
	if err != nil {
		return err
	}
	if len(now) == 0 || now[0].Status == restate.Completed {
		return errEnded
	}
	// An interrupt between the pause and the resumption would leave it paused for good.
	ctx = context.WithoutCancel(ctx)
	if err := s.Pause(ctx, invocation); err != nil {
		return err
	}
	isMoved := func(context.Context) (bool, error) { return s.Resume(ctx, invocation, deployment) }
	err = wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, pauseTimeout, false, isMoved)
	if wait.Interrupted(err) {
		return errors.New("it is in a step, and pauses when that ends. Move or resume it then by --id, or it stays paused")
	} else if err != nil && !restate.HasStatus(err, http.StatusNotFound) {
		return fmt.Errorf("it was paused for the move. Move or resume it by --id, or it stays paused: %w", err)
	}
	return err
}

var errEnded = errors.New("it has ended")

// Outcome is what has come of a verb.
type Outcome struct {
	// Passed counts the invocations that had ended, or no longer needed it.
	Done, Passed int
	// Failed has the error of each invocation, by its id.
	Failed map[string]error
}

// Apply does a verb to each invocation. It stops early only if ctx ends.
func (v Verb) Apply(ctx context.Context, invocations []Invocation) Outcome {
	outcome := Outcome{Failed: map[string]error{}}
	var mu sync.Mutex
	var calls errgroup.Group
	calls.SetLimit(callsAtOnce)
	for _, invocation := range invocations {
		if ctx.Err() != nil {
			break
		}
		calls.Go(func() error {
			err := v.Do(ctx, invocation)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case err == nil:
				outcome.Done++
			case errors.Is(err, errEnded), restate.IsConflict(err), restate.HasStatus(err, http.StatusNotFound):
				outcome.Passed++
			default:
				outcome.Failed[invocation.ID] = err
			}
			return nil
		})
	}
	_ = calls.Wait() // Each error is in the outcome.
	return outcome
}
