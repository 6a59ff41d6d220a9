// Package metrics declares the operator's Prometheus metrics.
package metrics

import (
	"context"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
)

const prefix = "restate_operator_"

// Registry holds these metrics and controller-runtime's.
var Registry = ctrlmetrics.Registry

var factory = promauto.With(Registry)

// Metrics that the Rust operator has too, with its names and labels.
var (
	Reconciliations = factory.NewCounter(prometheus.CounterOpts{
		Name: prefix + "reconciliations_total",
		Help: "Reconciles started, of all kinds.",
	})
	ReconcileDuration = factory.NewHistogramVec(prometheus.HistogramOpts{
		Name:    prefix + "reconcile_duration_seconds",
		Help:    "Duration of a reconcile.",
		Buckets: []float64{0.01, 0.1, 0.25, 0.5, 1, 5, 15, 60},
	}, []string{"kind"})
	ReconciliationErrors = counter("reconciliation_errors_total",
		"Reconciles that ended in an error, or in a deletion that has to wait.", "kind", "instance", "error")
	CRDMissing = gauge("crd_missing", "1 while a CRD is missing or older than the operator.", "crd")
)

// Counters and gauges of this operator alone.
var (
	Failures = counter("failures_total",
		"Reconciles that ended in a fault or a stall, by reason.", "kind", "namespace", "name", "reason")
	StaleSyncSkips = counter("stale_sync_skips_total",
		"Reconciles skipped because a cache had not yet seen the operator's own write.", "kind")
	WatchErrors = counter("watch_errors_total",
		"Failed lists and watches of the Kubernetes API.", "group", "version", "resource")
	RestateCalls = counter("restate_calls_total",
		"Calls to Restate's admin API, by result: ok, rejected or failed.", "call", "result")
	Rollbacks = counter("rollbacks_total", "Versions that failed their analysis, or were aborted.",
		"namespace", "name")
	MovedInvocations = counter("moved_invocations_total",
		"Invocations taken off an old version, by result: moved or returned.", "namespace", "name", "result")
	RightsMissing = gauge("rights_missing", "Permissions that a controller lacks and waits for.", "controller")
)

// Gauges that are computed at each scrape, so that a series disappears when its object is deleted.
var (
	Ready     = describe("ready", "1 if the object is ready at its generation.", "kind", "namespace", "name")
	Stalled   = describe("stalled", "1 if the object needs a person.", "kind", "namespace", "name")
	Suspended = describe("suspended", "1 if the object is suspended.", "kind", "namespace", "name")
	Versions  = describe("versions", "Versions of a RestateDeployment, by state.", "namespace", "name", "state")
	Unclaimed = describe("unclaimed_versions",
		"Versions whose RestateDeployment does not exist, and that do not drain.", "namespace", "name")
	DeletionPhase = describe("deletion_phase",
		"1 for the phase of a RestateDeployment's deletion.", "namespace", "name", "phase")
	RolloutPhase = describe("rollout_phase",
		"1 for the gate or analysis that a RestateDeployment is at.", "namespace", "name", "phase")
	PendingInvocations = describe("pending_invocations",
		"Unfinished invocations of a draining version at the last scan: pinned, unpinned or running.",
		"namespace", "name", "version", "state")
	VersionPodsFailing = describe("version_pods_failing",
		"1 while a pod of a version that is needed does not run, by the version's state and the cause.",
		"namespace", "name", "version", "state", "cause")
	DrainingPods = describe("draining_version_ready_pods",
		"Ready pods of a draining version that is a ReplicaSet.", "namespace", "name", "version")
	Backlog = describe("service_backlog",
		"Invocations that the version which serves a service is to run now, by state: running or due.",
		"namespace", "name", "restate_service", "state")
	ServiceTaken = describe("service_taken",
		"1 while Restate routes a service of a RestateDeployment to someone else.",
		"namespace", "name", "restate_service", "taken_by")
	RemoteDegraded = describe("remote_degraded",
		"1 while a RemoteOperator's failures in a row reach its threshold.", "name")
	BackupLastSuccess = describe("backup_last_success_timestamp_seconds",
		"When the newest completed backup of a RestateCluster was taken.", "cluster")
	BackupDue = describe("backup_due_timestamp_seconds",
		"The first time of a RestateCluster's schedule after its last completed backup.", "cluster")
	StaleCache       = describe("stale_cache_seconds", "The longest that a reconcile has waited for a cache.", "kind")
	RestateReachable = describe("restate_reachable", "1 if the last read of an admin endpoint worked.", "endpoint")
	StoreVersion     = prometheus.NewDesc("informer_store_resource_version",
		"The resource version that a cache has reached.",
		[]string{"name", "namespace", "group", "version", "resource"}, nil)
)

// Gauge reports one series of a scraped gauge.
type Gauge func(desc *prometheus.Desc, value float64, labels ...string)

// OnScrape calls collect at each scrape, until ctx ends.
func OnScrape(ctx context.Context, collect func(Gauge)) {
	all := scrapers()
	all.Store(&collect, nil)
	context.AfterFunc(ctx, func() { all.Delete(&collect) })
}

// Bool converts a boolean to a gauge's value: 1 for true and 0 for false.
func Bool(value bool) float64 {
	if value {
		return 1
	}
	return 0
}

// Forget drops the counters of a deleted object.
func Forget(kind, namespace, name string) {
	ReconciliationErrors.DeletePartialMatch(prometheus.Labels{"kind": kind, "instance": name})
	Failures.DeletePartialMatch(prometheus.Labels{"kind": kind, "namespace": namespace, "name": name})
	if kind == v1beta1.DeploymentKind {
		Rollbacks.DeleteLabelValues(namespace, name)
		MovedInvocations.DeletePartialMatch(prometheus.Labels{"namespace": namespace, "name": name})
	}
}

// scraper is a Prometheus collector that holds the functions given to OnScrape. It describes no metrics, which
// makes it an unchecked collector, so that several controllers can report series of one gauge.
type scraper struct{ sync.Map }

var scrapers = sync.OnceValue(func() *scraper {
	all := &scraper{}
	Registry.MustRegister(all)
	return all
})

func (*scraper) Describe(chan<- *prometheus.Desc) {}

func (s *scraper) Collect(series chan<- prometheus.Metric) {
	report := func(desc *prometheus.Desc, value float64, labels ...string) {
		series <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	for key := range s.Range {
		collect := *key.(*func(Gauge))
		collect(report)
	}
}

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	return factory.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
}

func gauge(name, help string, labels ...string) *prometheus.GaugeVec {
	return factory.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + name, Help: help}, labels)
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(prefix+name, help, labels, nil)
}
