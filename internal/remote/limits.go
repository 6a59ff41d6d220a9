package remote

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"text/template/parse"
	"time"
)

// Templates have limits because their data comes from a target, and so from anyone who may create one.
const (
	// OutputLimit is the most bytes that a template may print, and that repeat or replace may produce.
	OutputLimit = 256 << 10
	// valueLimit bounds a variable, which a loop could double in each iteration. The JSON of any object fits.
	valueLimit = 4 << 20
	// timeLimit is how long a template may run, including the functions of spec.notes that it calls.
	timeLimit = 2 * time.Second
	// callLimit bounds how often one template calls the functions of spec.notes, which ends a recursion among them.
	callLimit = 256
)

// limitError is the failure of a template that has gone past a limit.
type limitError string

func (e limitError) Error() string { return string(e) }

var (
	errTooLong  = limitError(fmt.Sprintf("the output is larger than %d KiB", OutputLimit>>10))
	errTooLarge = limitError(fmt.Sprintf("a variable is larger than %d MiB", valueLimit>>20))
	errTooSlow  = limitError(fmt.Sprintf("the template runs for more than %v. Check what it ranges over", timeLimit))
	errCircle   = limitError("notes call each other without end")
)

// explainLimit leaves out the chain of calls that has led past a limit, which can be hundreds long.
func explainLimit(name string, err error) error {
	if limit, isLimit := errors.AsType[limitError](err); isLimit {
		return fmt.Errorf("%s: %w", name, limit)
	}
	return err
}

// budget is what a template and the notes that it calls have used up.
type budget struct {
	deadline time.Time
	calls    int
}

// limitedText collects the output of a template. It also enforces the deadline, because a failing write is the
// only way to interrupt a running template.
type limitedText struct {
	strings.Builder
	budget *budget
}

func (l *limitedText) Write(data []byte) (int, error) {
	if time.Now().After(l.budget.deadline) {
		return 0, errTooSlow
	}
	if l.Len()+len(data) > OutputLimit {
		return 0, errTooLong
	}
	return l.Builder.Write(data)
}

// checkTimeIn starts a block with an empty write, so that a loop without output also checks the deadline.
func checkTimeIn(list *parse.ListNode) {
	list.Nodes = append([]parse.Node{&parse.TextNode{NodeType: parse.NodeText}}, list.Nodes...)
}

// checkSize returns a value unchanged unless it is too large. It takes a reflect.Value, so that a missing value
// stays missing and does not turn into a nil, whose fields cannot be read.
func checkSize(value reflect.Value) (reflect.Value, error) {
	if sizeOf(value) > valueLimit {
		return value, errTooLarge
	}
	return value, nil
}

// sizeOf measures the two types that a template can make larger: text, and the lists that split returns.
func sizeOf(value reflect.Value) int {
	if value.Kind() == reflect.String {
		return value.Len()
	}
	if !value.IsValid() {
		return 0
	}
	items, _ := reflect.TypeAssert[[]string](value)
	// Each item counts one byte more, for its separator, so that empty items count too.
	size := len(items)
	for _, item := range items {
		size += len(item)
	}
	return size
}
