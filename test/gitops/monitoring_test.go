//go:build linux

package gitops

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

const monitoring = "kustomize/components/monitoring"

func TestTheAlertsFireAsMeantAndLeadToTheManual(t *testing.T) {
	w := Bare(t)
	alerts, tests := w.ReadFile(dist, monitoring, "alerts.yaml"), w.ReadFile("testdata/alerts.yaml")
	groups, _, _ := unstructured.NestedMap(w.Objects(alerts)[0].Object, "spec")
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	w.Must(json.Unmarshal([]byte(w.ReadFile(dist, monitoring, "dashboard.json")), &dashboard))
	queries := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		queries += fmt.Sprintf("  - {record: panel%d, expr: %q}\n", i, panel.Targets[0].Expr)
	}
	folder := w.WriteFiles(t.TempDir(), map[string]string{
		"rules.yaml": w.YAML(&unstructured.Unstructured{Object: groups}), "tests.yaml": tests, "dashboard.yaml": queries,
	})
	promtool := bed.Path(".tools/promtool")
	w.Output(promtool, "test", "rules", filepath.Join(folder, "tests.yaml"))
	w.Output(promtool, "check", "rules", filepath.Join(folder, "dashboard.yaml"))

	found := regexp.MustCompile(`(?s)alert: (\w+).*?runbook: (docs/\w+\.md)#([-a-z]+)`).FindAllStringSubmatch(alerts, -1)
	w.Equal("alerts with a runbook", len(found), strings.Count(alerts, "alert: "))
	for _, alert := range found {
		w.Contains(tests, alert[1])
		page := strings.ToLower(w.ReadFile(bed.Path(alert[2])))
		w.Contains(page, "## "+strings.ReplaceAll(alert[3], "-", " ")+"\n", strings.ToLower(alert[1]))
	}
}

func TestEveryMetricThatIsNamedIsServed(t *testing.T) {
	w := withOperator(t)
	stalled := w.Service("stalled")
	stalled.Create(`spec: {restate: {tunnelMode: in-process}}`)
	unpulled := w.Service("unpulled")
	unpulled.Create(unpulled.Image("missing"))
	loser := w.Service("loser")
	loser.Create(loser.Image("greeter:1", "SERVICES="+w.Service("greeter").Handler))
	loser.AwaitReady()
	s, _ := w.Deploy(`spec: {restate: {drain: {timeoutSeconds: 0}}}`)
	invocation := s.Hold()
	gated := w.Service("gated")
	gated.Create(`spec: {rollout: {gates: [{name: release, approval: {}}]}}`)
	s.Delete(s.Ref(), metav1.DeletePropagationBackground)
	w.AwaitMetric(1, "restate_operator_deletion_phase", `phase="Overdue"`)
	stalled.Await(Failed, meta.InvalidRestateConfig)

	named := regexp.MustCompile(`restate_operator_\w+`).FindAllString(w.ReadFile(dist, monitoring, "alerts.yaml")+w.ReadFile(dist, monitoring, "dashboard.json"), -1)
	// The metrics of backups exist only for a cluster that has some, and this bed has no snapshot CRDs.
	named = slices.DeleteFunc(named, func(name string) bool { return strings.HasPrefix(name, "restate_operator_backup_") })
	w.Equal("whether any is named", len(named) > 0, true)
	w.Eventually(func() error {
		_, served, err := Operator.Get(t.Context(), "/metrics")
		return errors.Join(err, Differ("metrics that are not served", slices.DeleteFunc(slices.Clone(named), func(name string) bool {
			return strings.Contains(served, "\n"+name+"{")
		}), []string{}))
	})
	s.Release(invocation, "v1")
	s.AwaitGone()
	w.Eventually(func() error {
		_, served, err := Operator.Get(t.Context(), "/metrics")
		return errors.Join(err, Differ("series of the deleted object", regexp.MustCompile(`.*name="greeter",namespace="`+w.Name+`".*`).FindAllString(served, -1), []string{}))
	})
}
