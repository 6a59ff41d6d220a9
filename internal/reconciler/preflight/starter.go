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
	// retryInterval is the longest pause between two checks, and the interval at which events are recorded.
	retryInterval = 10 * time.Second
	// recheckInterval is how often a running controller's CRDs are checked.
	recheckInterval = time.Minute
)

// Controller is a controller and what it needs.
type Controller struct {
	Kind  string
	CRDs  []CRD
	Needs []Need
	// Optional is true if the operator is complete without it. What it lacks is then only logged.
	Optional bool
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
	// crds and permissions say what is lacking, in words.
	crds, permissions []string
}

func (s state) lacking() []string { return slices.Concat(s.crds, s.permissions) }

// Pending returns the kinds whose controllers are not running on current CRDs.
func (st *Starter) Pending() []string {
	pending := []string{}
	for _, c := range st.Controllers {
		if s := st.state(c.Kind); !c.Optional && (!s.started || len(s.crds) > 0) {
			pending = append(pending, c.Kind)
		}
	}
	return pending
}

// NeedLeaderElection is false, so that a standby fills its caches and can take over at once.
func (st *Starter) NeedLeaderElection() bool { return false }

// Start runs until ctx ends, or an error that waiting cannot cure.
func (st *Starter) Start(ctx context.Context) error {
	failed := make(chan error, len(st.Controllers))
	for _, c := range st.Controllers {
		go func() {
			if err := st.run(ctx, c); ctx.Err() == nil {
				failed <- fmt.Errorf("%s controller: %w", c.Kind, err)
			}
		}()
	}
	ticker := time.NewTicker(retryInterval)
	defer ticker.Stop()
	warned := false
	for {
		select {
		case <-ctx.Done():
			return nil
		case err := <-failed:
			return err
		case <-ticker.C:
			warned = st.announce(warned)
		}
	}
}

func (st *Starter) run(ctx context.Context, c Controller) error {
	logger := log.FromContext(ctx).WithValues("kind", c.Kind)
	pause := firstRetry
	for {
		before := st.state(c.Kind)
		s, err := st.check(ctx, c, before.started)
		if err != nil {
			return err
		}
		lacking := s.lacking()
		changed := !slices.Equal(lacking, before.lacking())
		// The first retries come quickly, and would flood the log with the same line.
		if len(lacking) > 0 && changed && c.Optional {
			logger.Info("This kind is off until its CRD and its RBAC are applied", "lacking", lacking)
		} else if len(lacking) > 0 && (changed || pause == retryInterval) && !c.Optional {
			logger.Info("Waiting. Apply the CRDs and the RBAC of this operator's release", "lacking", lacking)
		}
		if len(lacking) == 0 && !s.started {
			st.setState(c.Kind, s)
			if err := c.Start(ctx); err != nil {
				return err
			}
			s.started = true
			logger.Info("Caches are filled")
		}
		st.setState(c.Kind, s)

		wait := recheckInterval
		if len(lacking) > 0 {
			wait = pause
			pause = min(2*pause, retryInterval)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(wait):
		}
	}
}

func (st *Starter) check(ctx context.Context, c Controller, started bool) (state, error) {
	ctx, cancel := context.WithTimeout(ctx, recheckInterval)
	defer cancel()
	s := state{started: started}
	for _, definition := range c.CRDs {
		err := definition.Check(ctx, st.Discovery)
		if errors.Is(err, ErrFatal) && !started {
			return s, err
		}
		if !c.Optional {
			metrics.CRDMissing.WithLabelValues(definition.Name).Set(metrics.Bool(err != nil))
		}
		if err != nil {
			s.crds = append(s.crds, fmt.Sprintf("%s (%v)", definition.Name, err))
		}
	}
	if !started && (!c.Optional || len(s.crds) == 0) {
		needed, err := Permissions(c.Needs)
		if err != nil {
			return s, err
		}
		s.permissions, err = MissingPermissions(ctx, st.Client, needed)
		if err != nil {
			s.permissions = []string{fmt.Sprintf("unknown (%v)", err)}
		}
		if !c.Optional {
			metrics.RightsMissing.WithLabelValues(c.Kind).Set(float64(len(s.permissions)))
		}
	}
	return s, nil
}

// announce records what is lacking as events on the operator's pod. It returns whether it has warned of
// CRDs, which the next call gets as warned.
func (st *Starter) announce(warned bool) bool {
	var crds, permissions []string
	for _, c := range st.Controllers {
		if s := st.state(c.Kind); !c.Optional {
			crds = append(crds, s.crds...)
			permissions = append(permissions, s.permissions...)
		}
	}
	record := func(eventType string, reason meta.Reason, action, note string) {
		if st.Pod.Name != "" {
			event := events.Event{Regarding: st.Pod, Type: eventType, Reason: reason, Action: action, Note: note}
			st.Events.Record(event)
		}
	}
	if len(crds) > 0 {
		note := "Apply the CRDs of this operator's release. Waiting for " + strings.Join(crds, ", ")
		record(corev1.EventTypeWarning, meta.WaitingForCRD, "WaitForCRD", note)
	} else if warned {
		record(corev1.EventTypeNormal, meta.CRDsAvailable, "WaitForCRD", "All CRDs are installed and current")
	}
	if len(permissions) > 0 {
		note := "Apply the RBAC of this operator's release. Waiting for the rights to " +
			strings.Join(permissions, ", ")
		record(corev1.EventTypeWarning, meta.WaitingForRBAC, "WaitForRBAC", note)
	}
	return len(crds) > 0
}

func (st *Starter) state(kind string) state {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.states[kind]
}

func (st *Starter) setState(kind string, s state) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.states == nil {
		st.states = map[string]state{}
	}
	st.states[kind] = s
}
