//go:build linux

package harness

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"

	eventsv1 "k8s.io/api/events/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/test/bed"
)

// StartOperator starts an operator for one test, and waits until it is ready. Such tests run one at a time.
func (w *World) StartOperator(options bed.OperatorOptions) *bed.Operator {
	w.Helper()
	operator := w.LaunchOperator(options)
	w.Must(operator.AwaitReady(w.Context()))
	return operator
}

// LaunchOperator is StartOperator without the wait.
func (w *World) LaunchOperator(options bed.OperatorOptions) *bed.Operator {
	w.Helper()
	operator, err := Bed.StartOperator(w.Context(), options)
	w.Must(err)
	Operator = operator
	w.Cleanup(func() { operator.Stop(syscall.SIGKILL) })
	return operator
}

// Requests returns a function that gives the operator's requests to the API server from now on.
func (w *World) Requests() func(keep func(bed.Request) bool) []string {
	w.Helper()
	before, err := Bed.Requests()
	w.Must(err)
	return func(keep func(bed.Request) bool) []string {
		w.Helper()
		all, err := Bed.Requests()
		w.Must(err)
		var kept []string
		for _, request := range all[len(before):] {
			if keep(request) {
				kept = append(kept, request.Verb+" "+request.RequestURI)
			}
		}
		return kept
	}
}

// Notes returns the notes of the operator's events with a reason, about objects in or named like the test's namespace.
func (w *World) Notes(reason meta.Reason) []string {
	w.Helper()
	var events eventsv1.EventList
	w.Must(Bed.Client.List(w.Context(), &events, client.MatchingFields{"reason": string(reason)}))
	var notes []string
	for _, event := range events.Items {
		if event.ReportingController == meta.Operator && (event.Regarding.Namespace == w.Name || event.Regarding.Name == w.Name) {
			notes = append(notes, event.Note)
		}
	}
	return notes
}

// AwaitEvent waits until the notes of the events with a reason have all the parts.
func (w *World) AwaitEvent(reason meta.Reason, parts ...string) {
	w.Helper()
	w.Eventually(func() error {
		notes := strings.Join(w.Notes(reason), "\n")
		if notes == "" || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(notes, part) }) {
			return fmt.Errorf("no %s event with %q among: %s", reason, parts, notes)
		}
		return nil
	})
}

// Metric sums the operator's series of a name whose labels have all the parts.
func (w *World) Metric(name string, parts ...string) float64 {
	w.Helper()
	_, body, err := Operator.Get(w.Context(), "/metrics")
	w.Must(err)
	sum := 0.0
	for line := range strings.Lines(body) {
		if (strings.HasPrefix(line, name+"{") || strings.HasPrefix(line, name+" ")) &&
			!slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			w.Must(err)
			sum += value
		}
	}
	return sum
}

// AwaitMetric waits until Metric gives at least a value.
func (w *World) AwaitMetric(least float64, name string, parts ...string) {
	w.Helper()
	w.Eventually(func() error {
		if value := w.Metric(name, parts...); value < least {
			return fmt.Errorf("%s%q is %v, less than %v", name, parts, value, least)
		}
		return nil
	})
}
