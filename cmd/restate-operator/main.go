// Command restate-operator runs Restate clusters and services on Kubernetes.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/features"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/controllers/remote"
	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
	"github.com/restate-gitops/restate-operator/internal/reconciler"
	"github.com/restate-gitops/restate-operator/internal/reconciler/events"
	"github.com/restate-gitops/restate-operator/internal/reconciler/preflight"
	"github.com/restate-gitops/restate-operator/internal/reconciler/wire"
)

// +kubebuilder:rbac:roleName=leases,groups=coordination.k8s.io,resources=leases,verbs=get;create;update
// +kubebuilder:rbac:roleName=leases,groups="",resources=events,verbs=create;patch

// version is set by the linker.
var version = "devel"

func main() {
	o, err := parse(os.Args[1:], os.Getenv, os.Stdout)
	switch {
	case errors.Is(err, pflag.ErrHelp):
	case err != nil:
		fmt.Fprintf(os.Stderr, "restate-operator: %v\nSee --help.\n", err)
		os.Exit(2)
	case o.version:
		fmt.Println("restate-operator", version)
	default:
		logger := newLogger(o)
		if err := run(log.IntoContext(signals.SetupSignalHandler(), logger), o); err != nil {
			logger.Error(err, "Stopped")
			os.Exit(1)
		}
	}
}

func newLogger(o options) logr.Logger {
	// Lower levels would turn on client-go's request logs, which can hold Secrets.
	levels := map[string]slog.Level{"error": slog.LevelError, "info": slog.LevelInfo, "debug": -1}
	settings := &slog.HandlerOptions{Level: levels[o.logLevel]}
	var handler slog.Handler = slog.NewJSONHandler(os.Stdout, settings)
	if o.logFormat == "text" {
		handler = slog.NewTextHandler(os.Stdout, settings)
	}
	logger := logr.FromSlogHandler(handler)
	log.SetLogger(logger)
	klog.SetLogger(logger)
	return logger
}

func run(ctx context.Context, o options) error {
	if !dnsSuffix.MatchString(o.ClusterDNS) {
		return fmt.Errorf("--cluster-dns is %q, and may hold only letters, digits, dots and hyphens", o.ClusterDNS)
	}
	logger := log.FromContext(ctx)
	logger.Info("Starting", "version", version)
	if !features.FeatureGates().Enabled(features.AtomicFIFO) {
		logger.Info("client-go's AtomicFIFO is off, " +
			"so a reconcile can start just before its cache shows the last one's writes")
	}
	if os.Getenv("GOGC") == "" {
		go limitHeapGrowth(ctx)
	}
	mgr, shared, err := newManager(o)
	if err != nil {
		return err
	}
	api, err := discovery.NewDiscoveryClientForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	directory := &remote.Directory{}
	controllers, err := newControllers(shared, o, directory)
	if err != nil {
		return err
	}
	starter := &preflight.Starter{
		Controllers: controllers,
		Discovery:   api.RESTClient(),
		Client:      shared.Client,
		Events:      shared.Events,
		Pod: corev1.ObjectReference{
			APIVersion: "v1", Kind: "Pod", Namespace: o.Namespace, Name: o.podName, UID: types.UID(o.podUID),
		},
	}
	server := newServer(logger, o.listenAddress, starter, shared, directory)
	for _, runnable := range []manager.Runnable{server, shared.Events, starter} {
		if err := mgr.Add(runnable); err != nil {
			return err
		}
	}
	return mgr.Start(ctx)
}

// newManager returns the manager, and what all controllers share.
func newManager(o options) (manager.Manager, *reconciler.Shared, error) {
	// Use client-go's loader. That of controller-runtime also looks in the home directory of the user's ID,
	// and fails if that directory is not readable.
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	kubernetes, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil {
		return nil, nil, fmt.Errorf("finding the Kubernetes API. Set $KUBECONFIG: %w", err)
	}
	// Turn off client-side rate limiting. The API server's priority and fairness does that job.
	kubernetes.QPS = -1
	kubernetes.UserAgent = meta.Operator + "/" + version
	kubernetes.WarningHandlerWithContext = log.NewKubeAPIWarningLogger(log.KubeAPIWarningLoggerOptions{Deduplicate: true})
	mgr, err := manager.New(kubernetes, manager.Options{
		Scheme:                        scheme.Scheme,
		Metrics:                       metricsserver.Options{BindAddress: "0"},
		PprofBindAddress:              o.profileAddress,
		LeaderElection:                o.leaderElect,
		LeaderElectionID:              meta.Operator,
		LeaderElectionNamespace:       o.Namespace,
		LeaderElectionReleaseOnCancel: true,
		RetryPeriod:                   new(time.Second),
	})
	if err != nil {
		return nil, nil, err
	}
	direct, err := wire.NewClient(kubernetes, client.Options{
		Scheme:     scheme.Scheme,
		Mapper:     mgr.GetRESTMapper(),
		HTTPClient: mgr.GetHTTPClient(),
	})
	if err != nil {
		return nil, nil, err
	}
	shared := &reconciler.Shared{
		Runtime:        reconciler.ManagerRuntime{Manager: mgr},
		Client:         direct,
		Events:         events.NewRecorder(direct),
		Namespace:      o.Namespace,
		Watched:        o.watched,
		Workers:        o.workers,
		Uninherited:    o.Uninherited,
		WaitsForCaches: func(kind string) bool { return o.featureGates[consistencyGate+kind] },
	}
	shared.LastReconcile.Store(new(time.Now()))
	return mgr, shared, nil
}
