//go:build linux

package nodes

import (
	"fmt"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// scrapers is the namespace that the operator admits to the nodes.
const scrapers = "monitoring"

// startMonitoring has a real Prometheus scrape what the shipped PodMonitor selects, with the shipped alerts. It stands in
// for the Prometheus operator, and lets each alert fire after two seconds.
func (c *cluster) startMonitoring() Prometheus {
	c.Helper()
	folder := bed.Path("kustomize", "components", "monitoring")
	var monitor struct {
		Spec struct {
			Selector            metav1.LabelSelector
			PodMetricsEndpoints []struct {
				Port        string
				Relabelings []struct {
					SourceLabels []string
					TargetLabel  string
				}
			}
		}
	}
	c.Must(yaml.Unmarshal([]byte(c.ReadFile(folder, "pod-monitor.yaml")), &monitor))
	selector, err := metav1.LabelSelectorAsSelector(&monitor.Spec.Selector)
	c.Must(err)
	var pods corev1.PodList
	c.Must(Bed.Client.List(c.Context(), &pods, client.InNamespace(c.Name), client.MatchingLabelsSelector{Selector: selector}))

	endpoint := monitor.Spec.PodMetricsEndpoints[0]
	var targets []Target
	for _, pod := range pods.Items {
		labels := map[string]string{"pod": pod.Name}
		for key, value := range pod.Labels {
			labels["__meta_kubernetes_pod_label_"+regexp.MustCompile(`\W`).ReplaceAllString(key, "_")] = value
		}
		for _, port := range pod.Spec.Containers[0].Ports {
			if port.Name == endpoint.Port {
				targets = append(targets, Target{Targets: []string{fmt.Sprint(pod.Status.PodIP, ":", port.ContainerPort)}, Labels: labels})
			}
		}
	}
	var relabelings []map[string]any
	for _, r := range endpoint.Relabelings {
		relabelings = append(relabelings, map[string]any{"source_labels": r.SourceLabels, "target_label": r.TargetLabel})
	}
	alerts := regexp.MustCompile(`for: \w+`).ReplaceAllString(c.ReadFile(folder, "alerts.yaml"), "for: 2s")
	groups, _, _ := unstructured.NestedMap(c.Objects(alerts)[0].Object, "spec")

	w := Bare(c.T)
	w.Name = scrapers
	w.Kubectl("", "create", "namespace", scrapers)
	server := w.StartPrometheus(targets, relabelings, w.YAML(&unstructured.Unstructured{Object: groups}))
	w.AwaitSeries(server, "up == 1", "pod", "restate-0", "restate-1", "restate-2")
	for _, metric := range regexp.MustCompile(`restate_\w+`).FindAllString(alerts, -1) {
		if !strings.HasPrefix(metric, "restate_operator_") && metric != "restate_cluster" && metric != "restate_service" {
			w.AwaitSeries(server, "count by (restate_cluster) ("+metric+")", "restate_cluster", c.Name)
		}
	}
	return server
}

func (c *cluster) awaitAlerts(server Prometheus, names ...string) {
	c.Helper()
	c.AwaitSeries(server, `ALERTS{alertstate="firing"}`, "alertname", names...)
}
