package remote

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"text/template/parse"
	"time"
)

// The data that a template works on comes from a target, and so from anyone who may create one.
const (
	// OutputLimit is the most bytes that a template, or a function in one, may give.
	OutputLimit = 256 << 10
	// valueLimit bounds a variable, which a loop could double each time round. Any object's JSON fits.
	valueLimit = 4 << 20
	// timeLimit is how long a template may run, with the notes that it calls.
	timeLimit = 2 * time.Second
	// callLimit bounds the notes that one template calls, and so ends a circle of them.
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

// limitedText is the output of a template. A running template cannot be interrupted but by a write that fails.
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

// checkTimeIn makes a list write nothing each time that it runs, so that even a silent loop meets the time limit.
func checkTimeIn(list *parse.ListNode) {
	list.Nodes = append([]parse.Node{&parse.TextNode{NodeType: parse.NodeText}}, list.Nodes...)
}

// checkSize passes a value on as it is. It takes a reflect.Value, so that a missing one stays missing.
func checkSize(value reflect.Value) (reflect.Value, error) {
	if value.Kind() == reflect.String && value.Len() > valueLimit {
		return value, errTooLarge
	}
	return value, nil
}
