//go:build linux

package harness

import (
	"context"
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

// AwaitSeries waits until a query has just the series with the given values of one label.
func (w *World) AwaitSeries(server Prometheus, query, label string, want ...string) {
	w.Helper()
	w.Eventually(func() error {
		var reply struct {
			Data struct {
				Result []struct{ Metric map[string]string }
			}
		}
		address := string(server) + "/api/v1/query?query=" + url.QueryEscape(query)
		if err := bed.FetchJSON(w.Context(), http.MethodGet, address, "", &reply); err != nil {
			return err
		}
		var got []string
		for _, series := range reply.Data.Result {
			got = append(got, series.Metric[label])
		}
		slices.Sort(got)
		return Differ(query, got, want)
	})
}
