package preflight

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/metrics"
	"github.com/restate-gitops/restate-operator/internal/reconciler/events"
)

const (
	firstRetry = 250 * time.Millisecond
	// retryInterval is the slowest pace of retries, and the pace of events.
	retryInterval = 10 * time.Second
	// recheckInterval is how often a running controller's CRDs are checked.
	recheckInterval = time.Minute
)

// Controller is a controller and what it needs.
type Controller struct {
	Kind  string
	CRDs  []CRD
	Needs []Need
	// Start fills its caches and runs it until ctx ends.
	Start func(ctx context.Context) error
}

// Starter starts each controller once it has what it needs, so that one missing CRD does not stop the others.
type Starter struct {
	Controllers []Controller
	Discovery   rest.Interface
	Client      client.Client
	Events      *events.Recorder
	// Pod gets the events, if it has a name.
	Pod corev1.ObjectReference

	mu     sync.Mutex
	states map[string]state
}

type state struct {
	started bool
	// crds and rights say what is lacking, in words.
	crds, rights []string
}

// Pending returns the kinds whose controllers are not running on current CRDs.
func (g *Starter) Pending() []string {
	pending := []string{}
	for _, c := range g.Controllers {
		if s := g.state(c.Kind); !s.started || len(s.crds) > 0 {
			pending = append(pending, c.Kind)
		}
	}
	return pending
}

// NeedLeaderElection is false, so that a standby is warm.
func (g *Starter) NeedLeaderElection() bool { return false }

// Start runs until ctx ends, or an error that waiting cannot cure.
func (g *Starter) Start(ctx context.Context) error {
	failed := make(chan error, len(g.Controllers))
	for _, c := range g.Controllers {
		go func() {
			if err := g.run(ctx, c); ctx.Err() == nil {
				failed <- fmt.Errorf("%s controller: %w", c.Kind, err)
			}
		}()
	}
	ticker := time.NewTicker(retryInterval)
	defer ticker.Stop()
	for warned := false; ; {
		select {
		case <-ctx.Done():
			return nil
		case err := <-failed:
			return err
		case <-ticker.C:
			warned = g.announce(warned)
		}
	}
}

func (g *Starter) run(ctx context.Context, c Controller) error {
	logger := log.FromContext(ctx).WithValues("kind", c.Kind)
	for pause := firstRetry; ; {
		before := g.state(c.Kind)
		s, err := g.check(ctx, c, before.started)
		if err != nil {
			return err
		}
		lacking := slices.Concat(s.crds, s.rights)
		if len(lacking) > 0 && (pause == retryInterval || !slices.Equal(lacking, slices.Concat(before.crds, before.rights))) {
			logger.Info("Waiting. Apply the CRDs and the RBAC of this operator's release", "lacking", lacking)
		}
		if len(lacking) == 0 && !s.started {
			g.setState(c.Kind, s)
			if err := c.Start(ctx); err != nil {
				return err
			}
			s.started = true
			logger.Info("Caches are filled")
		}
		g.setState(c.Kind, s)

		wait := recheckInterval
		if len(lacking) > 0 {
			wait, pause = pause, min(2*pause, retryInterval)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(wait):
		}
	}
}

func (g *Starter) check(ctx context.Context, c Controller, started bool) (state, error) {
	ctx, cancel := context.WithTimeout(ctx, recheckInterval)
	defer cancel()
	s := state{started: started}
	for _, definition := range c.CRDs {
		err := definition.Check(ctx, g.Discovery)
		if errors.Is(err, ErrFatal) && !started {
			return s, err
		}
		metrics.CRDMissing.WithLabelValues(definition.Name).Set(metrics.Bool(err != nil))
		if err != nil {
			s.crds = append(s.crds, fmt.Sprintf("%s (%v)", definition.Name, err))
		}
	}
	if !started {
		needed, err := Permissions(c.Needs)
		if err != nil {
			return s, err
		}
		if s.rights, err = MissingPermissions(ctx, g.Client, needed); err != nil {
			s.rights = []string{fmt.Sprintf("unknown (%v)", err)}
		}
		metrics.RightsMissing.WithLabelValues(c.Kind).Set(float64(len(s.rights)))
	}
	return s, nil
}

// announce reports on the operator's pod what is lacking, and returns whether CRDs are.
func (g *Starter) announce(warned bool) bool {
	var crds, rights []string
	for _, c := range g.Controllers {
		s := g.state(c.Kind)
		crds, rights = append(crds, s.crds...), append(rights, s.rights...)
	}
	record := func(eventType string, reason meta.Reason, action, note string) {
		if g.Pod.Name != "" {
			g.Events.Record(events.Event{Regarding: g.Pod, Type: eventType, Reason: reason, Action: action, Note: note})
		}
	}
	if len(crds) > 0 {
		record(corev1.EventTypeWarning, meta.WaitingForCRD, "WaitForCRD", "Apply the CRDs of this operator's release. Waiting for "+strings.Join(crds, ", "))
	} else if warned {
		record(corev1.EventTypeNormal, meta.CRDsAvailable, "WaitForCRD", "All CRDs are installed and current")
	}
	if len(rights) > 0 {
		record(corev1.EventTypeWarning, meta.WaitingForRBAC, "WaitForRBAC",
			"Apply the RBAC of this operator's release. Waiting for the rights to "+strings.Join(rights, ", "))
	}
	return len(crds) > 0
}

func (g *Starter) state(kind string) state {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.states[kind]
}

func (g *Starter) setState(kind string, s state) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.states == nil {
		g.states = map[string]state{}
	}
	g.states[kind] = s
}
