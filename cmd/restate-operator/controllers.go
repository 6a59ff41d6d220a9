package main

import (
	"context"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/controllers/cloudenv"
	"github.com/restate-gitops/restate-operator/controllers/cluster"
	"github.com/restate-gitops/restate-operator/controllers/deployment"
	build "github.com/restate-gitops/restate-operator/internal/build/cluster"
	"github.com/restate-gitops/restate-operator/internal/frame"
	"github.com/restate-gitops/restate-operator/internal/preflight"
)

// wire returns every controller with its settings, CRDs and rights.
func wire(process *frame.Process, o options) ([]preflight.Controller, error) {
	crds := map[string]preflight.CRD{}
	for _, plural := range []string{"restateclusters", "restatecloudenvironments", "restatedeployments", "restateversions"} {
		var err error
		if crds[plural], err = preflight.LoadCRD(plural); err != nil {
			return nil, err
		}
	}
	clusterNeeds := o.needs("cluster")
	if len(o.watched) == 0 {
		clusterNeeds = append(clusterNeeds, preflight.Need{Rules: "cluster-namespaces"})
	}

	return []preflight.Controller{{
		Kind: v1.ClusterKind, CRDs: []preflight.CRD{crds["restateclusters"]}, Needs: clusterNeeds,
		Start: func(ctx context.Context) error { return cluster.Start(ctx, process, o.clusterSettings()) },
	}, {
		Kind: v1beta1.CloudEnvironmentKind, CRDs: []preflight.CRD{crds["restatecloudenvironments"]}, Needs: o.needs("cloudenv"),
		Start: func(ctx context.Context) error {
			return cloudenv.Start(ctx, process, cloudenv.Settings{DefaultImage: o.tunnelImage})
		},
	}, {
		Kind: v1beta1.DeploymentKind, CRDs: []preflight.CRD{crds["restatedeployments"], crds["restateversions"]}, Needs: o.needs("deployment"),
		Start: func(ctx context.Context) error {
			return deployment.Start(ctx, process, deployment.Settings{ClusterDNS: o.clusterDNS, Policy: o.policy})
		},
	}}, nil
}

// needs places a controller's sets of RBAC rules, which its markers name.
func (o *options) needs(controller string) []preflight.Need {
	needs := []preflight.Need{{Rules: controller + "-global"}, {Rules: controller + "-home", Namespace: o.namespace}}
	if o.leaderElect {
		needs = append(needs, preflight.Need{Rules: "leases", Namespace: o.namespace})
	}
	if len(o.watched) == 0 {
		return append(needs, preflight.Need{Rules: controller})
	}
	for _, namespace := range o.watched {
		needs = append(needs, preflight.Need{Rules: controller, Namespace: namespace})
	}
	return needs
}

func (o *options) clusterSettings() cluster.Settings {
	settings := cluster.Settings{
		Settings: build.Settings{
			OperatorNamespace: o.namespace, CanaryImage: o.canaryImage, EKSCluster: o.eksCluster, GCPWorkloadIdentity: o.gcpWorkloadIdentity,
		},
		ClusterDNS: o.clusterDNS, DefaultDeletionPolicy: v1.DeletionPolicy(o.deletionPolicy),
	}
	if o.labelName != "" && o.labelValue != "" {
		settings.OperatorLabels = map[string]string{o.labelName: o.labelValue}
	}
	return settings
}
