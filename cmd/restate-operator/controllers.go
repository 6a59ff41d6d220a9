package main

import (
	"context"
	"os"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/controllers/backup"
	"github.com/restate-gitops/restate-operator/controllers/cloudenv"
	"github.com/restate-gitops/restate-operator/controllers/cluster"
	"github.com/restate-gitops/restate-operator/controllers/deployment"
	"github.com/restate-gitops/restate-operator/controllers/remote"
	"github.com/restate-gitops/restate-operator/controllers/remote/target"
	"github.com/restate-gitops/restate-operator/internal/reconciler"
	"github.com/restate-gitops/restate-operator/internal/reconciler/preflight"
	protocol "github.com/restate-gitops/restate-operator/internal/remote"
	"github.com/restate-gitops/restate-operator/internal/restate/admin"
	"github.com/restate-gitops/restate-operator/internal/restate/node"
)

// newControllers returns each controller that is to run, with its settings and the CRDs and permissions that it needs.
func newControllers(shared *reconciler.Shared, o options, directory *remote.Directory) ([]preflight.Controller, error) {
	dialer := admin.NewDialer(o.policy, o.policy.Transport())
	starts := map[string]func(context.Context) error{
		v1.ClusterKind: func(ctx context.Context) error {
			return cluster.Start(ctx, shared, cluster.Settings{
				Settings: o.Cluster(), ClusterDNS: o.ClusterDNS, Dialer: dialer, DialNode: node.Dial,
			})
		},
		v1beta1.CloudEnvironmentKind: func(ctx context.Context) error {
			return cloudenv.Start(ctx, shared, cloudenv.Settings{
				DefaultImage: o.TunnelImage, WithoutNetworkPolicies: !o.ManageNetworkPolicies,
			})
		},
		v1beta1.DeploymentKind: func(ctx context.Context) error {
			return deployment.Start(ctx, shared, deployment.Settings{
				ClusterDNS: o.ClusterDNS, SnapshotSecrets: o.SnapshotSecrets, Dialer: dialer,
			})
		},
		v1alpha1.BackupKind: func(ctx context.Context) error { return backup.Start(ctx, shared) },
		v1alpha1.RemoteKind: func(ctx context.Context) error {
			inCluster := os.Getenv("KUBERNETES_SERVICE_HOST") != ""
			return remote.Start(ctx, shared, directory, target.Settings{
				Process:    protocol.Process{Namespace: o.Namespace, Version: version, InCluster: inCluster},
				ClusterDNS: o.ClusterDNS, Policy: o.policy,
			})
		},
	}
	scope := preflight.Scope{
		Namespace: o.Namespace, Watched: o.watched, LeaderElect: o.leaderElect,
		WithoutNetworkPolicies: !o.ManageNetworkPolicies,
	}
	var controllers []preflight.Controller
	for _, kind := range kinds {
		if !o.runs(kind) {
			continue
		}
		c := preflight.Controller{
			Kind: kind, Needs: scope.Needs(kind), Start: starts[kind], Optional: kind == v1alpha1.BackupKind,
		}
		for _, plural := range preflight.CRDsOf(kind) {
			definition, err := preflight.LoadCRD(plural)
			if err != nil {
				return nil, err
			}
			c.CRDs = append(c.CRDs, definition)
		}
		controllers = append(controllers, c)
	}
	return controllers, nil
}
