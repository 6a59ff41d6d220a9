package restatemodel

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// The statuses of an invocation.
const (
	Scheduled  = "scheduled"
	Running    = "running"
	BackingOff = "backing-off"
	Suspended  = "suspended"
	Paused     = "paused"
	Completed  = "completed"
)

const retryInterval = 6 * time.Second

// Call describes an invocation to make.
type Call struct {
	Service string
	// Delay is how long it is scheduled for.
	Delay time.Duration
	// Unpinned is how long its first attempt runs before it writes its journal, and so gets pinned.
	Unpinned time.Duration
	// Sleep is how long it is suspended afterwards.
	Sleep time.Duration
	// ThrowsEarly makes code that throws do so before the invocation is pinned.
	ThrowsEarly bool
}

// Invocation is one call, and how far it has come.
type Invocation struct {
	Call
	ID, Status string
	CreatedAt  time.Time
	// Pin is the deployment that it must end on, and Attempt the one that runs it while it is Running.
	Pin, Attempt string
	// Since is when it last came to depend on another deployment.
	Since time.Time
	// Errors counts the failed attempts, and Mismatches those of them that could not replay the journal.
	Journal, Errors, Mismatches int64
	// Moved is true from a change of its pin until it has run again. PausedByUser is true until it is resumed.
	Moved, PausedByUser bool

	dialect           string
	nextStep, wakesAt time.Time
}

// Unfinished returns the invocations that have not completed.
func (s *Server) Unfinished() []*Invocation {
	var unfinished []*Invocation
	for i := range s.Invocations {
		if s.Invocations[i].Status != Completed {
			unfinished = append(unfinished, &s.Invocations[i])
		}
	}
	return unfinished
}

// Invoke starts an invocation, if the Restate is up and has that service.
func (s *Server) Invoke(call Call) {
	if !s.Up() || s.Schema.Latest(call.Service) == nil {
		return
	}
	s.Invocations = append(s.Invocations, Invocation{
		Call: call, ID: fmt.Sprintf("inv_%04d", s.World.NextNumber()), Status: Scheduled,
		CreatedAt: time.Now(), Since: time.Now(), nextStep: time.Now().Add(call.Delay),
	})
}

// Step runs the attempts that are due.
func (s *Server) Step() {
	s.purge()
	unfinished := s.Unfinished()
	if len(unfinished) == 0 || !s.Up() {
		return
	}
	for _, invocation := range unfinished {
		if invocation.Status != Paused && !invocation.nextStep.After(time.Now()) {
			s.attempt(invocation)
		}
	}
}

// purge forgets the oldest completed invocations, as the end of their retention does.
func (s *Server) purge() {
	const retained = 60
	excess := len(s.Invocations) - retained
	s.Invocations = slices.DeleteFunc(s.Invocations, func(i Invocation) bool {
		if i.Status != Completed {
			return false
		}
		excess--
		return excess >= 0
	})
}

func (s *Server) attempt(i *Invocation) {
	deployment := s.Schema.Latest(i.Service)
	if id := cmp.Or(i.Pin, i.Attempt); id != "" {
		deployment = s.Schema.ByID(id)
	}
	code, reachable := Code{}, false
	if deployment != nil {
		code, reachable = s.World.Reach(deployment.URL)
	}

	switch {
	case !reachable, code.Throws && i.ThrowsEarly:
		i.fail()
	case i.Pin == "" && i.Unpinned > 0:
		i.Status, i.Attempt, i.Since = Running, deployment.ID, time.Now()
		i.nextStep, i.Unpinned = time.Now().Add(i.Unpinned), 0
	case i.Pin == "":
		if i.Attempt == "" {
			i.Since = time.Now()
		}
		i.Pin, i.Journal, i.dialect, i.wakesAt = deployment.ID, 1, code.Dialect, time.Now().Add(i.Sleep)
		i.run(code)
	default:
		i.run(code)
	}
}

// run replays a pinned invocation's journal, and goes on from there.
func (i *Invocation) run(code Code) {
	switch {
	case code.Dialect != i.dialect:
		i.Mismatches++
		i.fail()
	case code.Throws:
		i.fail()
	case i.wakesAt.After(time.Now()):
		i.Status, i.Attempt, i.Moved, i.nextStep = Suspended, "", false, i.wakesAt
	default:
		i.Kill()
	}
}

func (i *Invocation) fail() {
	i.Errors++
	i.Status, i.Attempt, i.nextStep = BackingOff, "", time.Now().Add(retryInterval)
}

// Kill ends an invocation.
func (i *Invocation) Kill() { i.Status, i.Attempt, i.Moved = Completed, "", false }

// Wake ends an invocation's delay or sleep.
func (i *Invocation) Wake() {
	i.Sleep, i.wakesAt, i.nextStep = 0, time.Now(), time.Now()
}

// Pause is what a person does to a waiting invocation.
func (i *Invocation) Pause() {
	if i.Status == Suspended || i.Status == BackingOff {
		i.Status, i.PausedByUser = Paused, true
	}
}

// Resume runs an invocation again, on a deployment.
func (i *Invocation) Resume(deployment string) {
	if deployment != i.Pin {
		i.Pin, i.Since, i.Moved = deployment, time.Now(), true
	}
	i.Status, i.PausedByUser, i.nextStep = BackingOff, false, time.Now()
}

// Tally counts the invocations of a deployment since a time as an analysis does, and those of them that fail.
func (s *Server) Tally(id string, services []string, since time.Time) (total, failing int64) {
	for _, i := range s.Invocations {
		own := i.Pin == id || (i.Pin == "" && slices.Contains(services, i.Service))
		if !own || i.Status == Scheduled || i.CreatedAt.Before(since) {
			continue
		}
		total++
		if (i.Status == BackingOff || i.Status == Paused) && i.Errors > 0 {
			failing++
		}
	}
	return total, failing
}
