//go:build linux

package compat

import (
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func checkMetrics(w *World) {
	released := releasedMetrics(w)
	expectFound(w, released,
		"restate_operator_reconciliations_total",
		"restate_operator_failures_total{namespace}",
		"restate_operator_failures_total{reason}",
	)
	causeRareMetrics(w)
	w.Eventually(func() error {
		gone := released.missingFrom(servedMetrics(w))
		if len(gone) > 0 {
			return fmt.Errorf("these metrics and labels of the last release are not served: %q", gone)
		}
		return nil
	})
}

// releasedMetrics returns each metric as NAME, and each of its labels as NAME{LABEL}.
// They come from the manual, which the release's own tests held to list every metric.
func releasedMetrics(w *World) set {
	w.Helper()
	metrics := set{}
	var previous []string
	for _, row := range manualTable(w, "Metrics") {
		name := quotedIn(row[0])[0]
		labels := quotedIn(row[1])
		if strings.Contains(row[1], "the same") {
			labels = slices.Concat(previous, labels)
		}
		metrics[name] = true
		for _, label := range labels {
			metrics[name+"{"+label+"}"] = true
		}
		previous = labels
	}
	return metrics
}

// servedMetrics is releasedMetrics for what the operator serves now.
func servedMetrics(w *World) set {
	w.Helper()
	_, body, err := Operator.Get(w.Context(), "/metrics")
	w.Must(err)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(body))
	w.Must(err)
	metrics := set{}
	for name, family := range families {
		metrics[name] = true
		for _, series := range family.GetMetric() {
			for _, label := range series.GetLabel() {
				metrics[name+"{"+label.GetName()+"}"] = true
			}
		}
	}
	return metrics
}

// causeRareMetrics brings about what some metrics count, since a metric is served only once it has a series.
// Each state lasts until the test ends.
func causeRareMetrics(w *World) {
	w.Helper()
	stalled := w.Service("stalled")
	stalled.Create(`spec: {restate: {tunnelMode: in-process}}`)
	moving := w.Service("moving")
	moving.Create(moving.Image("greeter:1", "SUSPENDS=1"), `spec: {restate: {moveInvocations: {after: 0s}}}`)
	failing := w.Service("failing")
	failing.Create(`spec: {rollout: {analysis: {window: 24h, minInvocations: 1}}}`)
	deleting := w.Service("deleting")
	deleting.Create()
	orphaning := w.Service("orphaning")
	orphaning.Create(`spec: {restate: {deletePolicy: orphan}}`)

	moveAnInvocation(moving)
	rollBack(failing)

	deleting.AwaitReady()
	deleting.Hold()
	deleting.Delete(deleting.Ref(), metav1.DeletePropagationBackground)

	orphaning.AwaitReady()
	orphaning.Delete(orphaning.Ref(), metav1.DeletePropagationBackground)
}

func moveAnInvocation(s *Service) {
	s.Helper()
	s.AwaitReady()
	// The operator moves only invocations that wait, and after a search that finds none it pauses for long.
	s.AwaitSuspended(s.Hold(), s.Get().Status.DeploymentID)
	s.Change("%s", s.Image("greeter:2", "SUSPENDS=1"))
}

func rollBack(s *Service) {
	s.Helper()
	s.AwaitReady()
	s.Change("%s", s.Image("greeter:2", "THROWS=1"))
	s.Await(InProgress, meta.Analyzing)
	_, err := s.Restate.Send(s.Context(), s.Handler+"/greet", "")
	s.Must(err)
}
