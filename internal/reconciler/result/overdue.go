package result

import (
	"fmt"
	"strings"
	"time"
)

// overduePrefix begins the message of an object that is Stalled because it has outlasted its deadline.
const overduePrefix = "No progress within "

// OverdueAfter returns the result as it reads once it has outlasted a deadline.
func (r Result) OverdueAfter(limit time.Duration) Result {
	r.Overdue, r.Message = true, fmt.Sprintf("%s%v. %s", overduePrefix, limit, r.Message)
	return r
}

// IsOverdue reports whether a message in status is that of an overdue result.
func IsOverdue(message string) bool { return strings.HasPrefix(message, overduePrefix) }

// WithoutOverdue returns a message in status as it was before its deadline.
func WithoutOverdue(message string) string {
	if !IsOverdue(message) {
		return message
	}
	_, rest, _ := strings.Cut(message, ". ")
	return rest
}
