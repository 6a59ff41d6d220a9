package restate

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"
)

// EchoLimit bounds how much of a reply ends up in status and events.
const EchoLimit = 512

// ErrUnsupported means that a server is too old, or too new, for a call.
var ErrUnsupported = errors.New("this version of Restate does not support the call")

// ErrNotAllowed means that the operator's policy forbids an address.
var ErrNotAllowed = errors.New("not allowed")

// ErrOverruled means that Restate has accepted a setting, and keeps another value.
var ErrOverruled = errors.New("its configuration overrules that")

// ErrNoKafkaCluster means that a subscription names a Kafka cluster which Restate does not know.
var ErrNoKafkaCluster = errors.New("there is no such Kafka cluster")

// CallError is a call that got no usable reply. A write may have taken effect all the same.
type CallError struct {
	Call  string
	Cause error
}

// Error leaves out URLs, which can hold credentials, and ports, which would make each failure look new.
func (e *CallError) Error() string {
	cause := e.Cause
	if wrapper, ok := errors.AsType[*url.Error](cause); ok {
		cause = wrapper.Err
	}
	if wrapper, ok := errors.AsType[*net.OpError](cause); ok {
		cause = wrapper.Err
	}
	if lookup, ok := errors.AsType[*net.DNSError](cause); ok {
		return fmt.Sprintf("%s failed: cannot resolve %s", e.Call, lookup.Name)
	}
	if IsTimeout(cause) {
		return e.Call + " failed: no answer in time"
	}
	return fmt.Sprintf("%s failed: %v", e.Call, cause)
}

func (e *CallError) Unwrap() error { return e.Cause }

// IsTimeout reports whether a call was given up on.
func IsTimeout(err error) bool {
	netErr, isNetErr := errors.AsType[net.Error](err)
	return isNetErr && netErr.Timeout()
}

// RejectedError is a reply with a status other than 2xx.
type RejectedError struct {
	Call   string
	Status int
	// Code is Restate's, such as META0003. It may be empty.
	Code string
	// Message is Restate's own. The body of anything that does not look like Restate is not kept.
	Message    string
	RetryAfter time.Duration
}

func (e *RejectedError) Error() string {
	summary := fmt.Sprintf("%s was answered with %d %s", e.Call, e.Status, http.StatusText(e.Status))
	if e.Message == "" {
		return summary
	}
	return summary + ": " + e.Message
}

// IsReply reports whether an error is Restate's own answer, so that it is known what has become of the call.
func IsReply(err error) bool {
	_, isRejected := errors.AsType[*RejectedError](err)
	return isRejected || errors.Is(err, ErrOverruled) || errors.Is(err, ErrNoKafkaCluster)
}

// IsRefusal reports whether Restate refused the request itself, so that repeating it will not help.
func IsRefusal(err error) bool {
	return HasStatus(err, http.StatusBadRequest) || HasStatus(err, http.StatusConflict) ||
		HasStatus(err, http.StatusUnprocessableEntity) || errors.Is(err, ErrOverruled)
}

// IsConflict reports whether Restate refused a change because of what it has already.
func IsConflict(err error) bool { return HasStatus(err, http.StatusConflict) }

// IsDenial reports whether the caller's credentials were refused.
func IsDenial(err error) bool {
	return HasStatus(err, http.StatusUnauthorized) || HasStatus(err, http.StatusForbidden)
}

// RetryAfter returns the pause that a reply asked for, or 0.
func RetryAfter(err error) time.Duration {
	if rejected, ok := errors.AsType[*RejectedError](err); ok {
		return rejected.RetryAfter
	}
	return 0
}

// HasStatus reports whether an error is a reply with an HTTP status.
func HasStatus(err error, status int) bool {
	rejected, ok := errors.AsType[*RejectedError](err)
	return ok && rejected.Status == status
}

// ErrBusy means that a write must wait for others to finish. The object is enqueued when its turn comes.
var ErrBusy = errors.New("the endpoint is busy with other writes")

// WriteError is a write that failed, in this reconcile or an earlier one.
type WriteError struct {
	Cause   error
	RetryAt time.Time
}

func (e *WriteError) Error() string { return e.Cause.Error() }

func (e *WriteError) Unwrap() error { return e.Cause }
