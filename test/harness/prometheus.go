//go:build linux

package harness

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/restate-gitops/restate-operator/test/bed"
)

// Prometheus is the URL of a real Prometheus.
type Prometheus string

// Target is an address to scrape, with its labels.
type Target struct {
	Targets []string          `json:"targets"`
	Labels  map[string]string `json:"labels"`
}

// StartPrometheus runs one as a pod in the test's namespace, with the label app: prometheus. relabelings are in its own
// form, and rules is the text of a rule file.
func (w *World) StartPrometheus(targets []Target, relabelings []map[string]any, rules string) Prometheus {
	w.Helper()
	config, err := yaml.Marshal(map[string]any{
		"global":         map[string]string{"scrape_interval": "1s", "evaluation_interval": "1s"},
		"rule_files":     []string{"rules.yaml"},
		"scrape_configs": []map[string]any{{"job_name": "test", "static_configs": targets, "relabel_configs": relabelings}},
	})
	w.Must(err)
	w.Kubectl("", "create", "configmap", "prometheus", "--from-literal=prometheus.yaml="+string(config), "--from-literal=rules.yaml="+rules)
	w.Kubectl(`---
{apiVersion: v1, kind: Service, metadata: {name: prometheus}, spec: {selector: {app: prometheus}, ports: [{port: 9090}]}}
---
apiVersion: v1
kind: Pod
metadata: {name: prometheus, labels: {app: prometheus}}
spec:
  containers:
    - name: prometheus
      image: prometheus
      args: [--config.file=/config/prometheus.yaml, --storage.tsdb.path=/data]
      volumeMounts: [{name: config, mountPath: /config}, {name: data, mountPath: /data}]
      readinessProbe: {httpGet: {path: /-/ready, port: 9090}}
  volumes: [{name: config, configMap: {name: prometheus}}, {name: data, emptyDir: {}}]`, "apply", "-f", "-")
	w.Cleanup(func() { _ = Bed.Client.Delete(context.Background(), w.Named("v1", "Pod", "prometheus")) })
	Await(w, "prometheus", bed.IsReady)
	return Prometheus(fmt.Sprintf("http://prometheus.%s.svc.cluster.local:9090", w.Name))
}

// Series returns one label of each series that a query has, in order.
func (p Prometheus) Series(ctx context.Context, query, label string) (values []string, _ error) {
	var reply struct {
		Data struct {
			Result []struct{ Metric map[string]string }
		}
	}
	err := bed.FetchJSON(ctx, http.MethodGet, string(p)+"/api/v1/query?query="+url.QueryEscape(query), "", &reply)
	for _, series := range reply.Data.Result {
		values = append(values, series.Metric[label])
	}
	slices.Sort(values)
	return values, err
}

// AwaitSeries waits until a query has just the series with the given values of one label.
func (w *World) AwaitSeries(server Prometheus, query, label string, want ...string) {
	w.Helper()
	w.Eventually(func() error {
		got, err := server.Series(w.Context(), query, label)
		return errors.Join(err, Differ(query, got, want))
	})
}
