package sim

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/controllers/backup"
	"github.com/restate-gitops/restate-operator/controllers/cluster"
	"github.com/restate-gitops/restate-operator/controllers/deployment"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/reconciler"
	"github.com/restate-gitops/restate-operator/internal/reconciler/events"
	"github.com/restate-gitops/restate-operator/internal/restate/admin"
	"github.com/restate-gitops/restate-operator/test/sim/engine"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
	"github.com/restate-gitops/restate-operator/test/sim/restatemodel"
)

const (
	clusterDNS = "cluster.local"
	// restartDelay is about what a new leader takes, and longer than an admin node lags.
	restartDelay = 2 * time.Second
)

var operatorPeer = kubemodel.Peer{Namespace: operatorNamespace, Labels: map[string]string{"app": "restate-operator"}}

// operator is one process of the operator.
type operator struct {
	link   *engine.Link
	cancel context.CancelFunc
}

// startOperator wires the controllers as cmd/restate-operator does, but to the models.
func (w *world) startOperator() {
	ctx, cancel := context.WithCancel(log.IntoContext(context.Background(), logr.Discard()))
	link := engine.NewLink(w.engine, w.intercept)
	started := &operator{link: link, cancel: cancel}
	w.operator, w.faults.operatorStarted = started, time.Now()

	api := &kubemodel.Client{Server: w.api, Link: link, OnEvent: w.onEvent}
	process := &reconciler.Shared{
		Runtime: &runtime{world: w, lifetime: ctx}, Client: api, Events: events.NewRecorder(api),
		Namespace: operatorNamespace, Workers: 4, WaitsForCaches: func(string) bool { return true },
	}
	dialer := admin.NewDialer(admin.Policy{}, restatemodel.Transport{Link: link, Resolve: w.resolve})
	clusters := cluster.Settings{
		Settings: build.Settings{
			OperatorNamespace: operatorNamespace, OperatorLabels: operatorPeer.Labels, DefaultDeletionPolicy: v1.Retain,
			CanaryImage: "alpine", EKSCluster: "eks", GCPWorkloadIdentity: true,
		},
		ClusterDNS: clusterDNS, Dialer: dialer, DialNode: w.nodes.Dialer(link, operatorPeer),
	}
	deployments := deployment.Settings{ClusterDNS: clusterDNS, SnapshotSecrets: true, Dialer: dialer}

	run := func(start func() error) {
		// A controller that cannot fill its caches ends the process.
		if start() != nil {
			w.engine.After(0, "exit", func() { w.crash(started, restartDelay) })
		}
	}
	go run(func() error { return process.Events.Start(ctx) })
	go run(func() error { return cluster.Start(ctx, process, clusters) })
	go run(func() error { return backup.Start(ctx, process) })
	go run(func() error { return deployment.Start(ctx, process, deployments) })
}

// crash kills a process, unless it has ended already, and starts the next one after a while.
func (w *world) crash(process *operator, downtime time.Duration) {
	if process == nil || w.operator != process {
		return
	}
	w.engine.Logf("the operator dies")
	w.stopOperator()
	w.ledger.forgetSettingsNotes()
	w.engine.After(downtime, "restart", func() {
		w.engine.Logf("the operator starts")
		w.startOperator()
	})
}

func (w *world) stopOperator() {
	if w.operator != nil {
		w.operator.link.Cut()
		w.operator.cancel()
		w.operator = nil
	}
}
