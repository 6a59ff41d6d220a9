package engine

import (
	"context"
	"errors"
	"sync"
	"time"
)

// The errors with which a call ends although the server has not refused it.
var (
	ErrReplyLost = errors.New("connection reset by peer")
	ErrRefused   = errors.New("connection refused")
	// ErrHangs is what a server returns to leave the caller waiting until its timeout.
	ErrHangs = errors.New("no answer")
)

// Fault is what goes wrong with one call.
type Fault int

// The values of Fault.
const (
	NoFault Fault = iota
	// Refuse fails the call before it reaches the server.
	Refuse
	// LoseReply fails the call after it has taken effect.
	LoseReply
)

// Call is one request of the operator.
type Call struct {
	// Server is the name of what is called, and Name that of the request.
	Server, Name string
	Write        bool
}

// Link carries the calls of one operator process to the world.
type Link struct {
	Engine *Engine
	// Intercept sees each call as it arrives, and says what goes wrong with it.
	Intercept func(Call) Fault

	// mu keeps a caller that gives up from racing with the server, which writes into its reply.
	mu  sync.Mutex
	cut chan struct{}
}

// NewLink returns a link that works until Cut is called.
func NewLink(e *Engine, intercept func(Call) Fault) *Link {
	return &Link{Engine: e, Intercept: intercept, cut: make(chan struct{})}
}

// Cut fails all calls from now on, as the death of the process does.
func (l *Link) Cut() { close(l.cut) }

func (l *Link) isCut() bool {
	select {
	case <-l.cut:
		return true
	default:
		return false
	}
}

// Call runs serve on the world's goroutine, with some latency before and after.
func (l *Link) Call(ctx context.Context, call Call, serve func() error) error {
	topic := call.Server + " " + call.Name
	latency := l.Engine.Between(time.Millisecond, 8*time.Millisecond, topic)
	reply := make(chan error, 1)
	l.Engine.After(latency, topic, func() {
		err := l.arrive(ctx, call, serve)
		if !errors.Is(err, ErrHangs) {
			l.Engine.After(latency/2, topic, func() { reply <- err })
		}
	})

	var err error
	select {
	case err = <-reply:
	case <-ctx.Done():
		err = ctx.Err()
	case <-l.cut:
		err = ErrRefused
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return err
}

func (l *Link) arrive(ctx context.Context, call Call, serve func() error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if ctx.Err() != nil || l.isCut() {
		return ErrRefused
	}
	fault, err := l.Intercept(call), ErrRefused
	if fault != Refuse {
		err = serve()
	}
	if fault == LoseReply {
		err = ErrReplyLost
	}
	if call.Write && err != nil {
		l.Engine.Logf("    %s %s failed: %v", call.Server, call.Name, err)
	}
	return err
}
