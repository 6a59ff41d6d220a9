// Package settings holds the operator's settings that the kubectl plugin must know too.
package settings

import (
	"strings"

	"github.com/spf13/pflag"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
)

// Children are the flags that shape what the operator builds.
type Children struct {
	Namespace                                          string
	LabelName, LabelValue                              string
	EKSCluster                                         string
	GCPWorkloadIdentity                                bool
	GCPPool                                            string
	Azure                                              build.AzureSettings
	AzureCanaryImage                                   string
	TunnelImage                                        string
	CanaryImage                                        string
	ClusterDNS                                         string
	DeletionPolicy                                     string
	SnapshotSecrets                                    bool
	ManageNetworkPolicies, ManageSecretProviderClasses bool
	Scraper                                            build.Scraper
	Uninherited                                        inherit.Excluded
}

// AddFlags declares the flags.
func (c *Children) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.Namespace, "operator-namespace", c.Namespace,
		"The namespace of the operator, its tunnels and their Secrets")
	flags.StringVar(&c.LabelName, "operator-label-name", c.LabelName,
		"Key of a label on the operator's pods, by which NetworkPolicies admit them")
	flags.StringVar(&c.LabelValue, "operator-label-value", c.LabelValue, "Value of that label")
	flags.StringVar(&c.EKSCluster, "aws-pod-identity-association-cluster", "",
		"Name of the EKS cluster. Turns on AWS Pod Identity")
	flags.BoolVar(&c.GCPWorkloadIdentity, "gcp-workload-identity", false,
		"Bind Google service accounts through Config Connector")
	flags.StringVar(&c.GCPPool, "gcp-workload-identity-pool", "",
		"The GKE cluster's pool, PROJECT.svc.id.goog. Defaults to that of each Google service account's project")
	for _, flag := range c.azureFlags() {
		flags.StringVar(flag.value, flag.name, "", flag.usage+": "+flag.shape)
	}
	flags.StringVar(&c.AzureCanaryImage, "azure-canary-image", "",
		"Image of Azure's canary Job, with sh and curl. Defaults to --canary-image if that is set, or else to curl's own")
	flags.BoolVar(&c.ManageNetworkPolicies, "manage-network-policies", true,
		"With false, the operator never reads or writes a NetworkPolicy, and needs no permission to")
	flags.Var(&c.Scraper, "node-scraper",
		"The pods that NetworkPolicies admit to the node port of every cluster, which serves Restate's metrics")
	flags.BoolVar(&c.ManageSecretProviderClasses, "manage-secret-provider-classes", true,
		"With false, the operator never reads or writes a SecretProviderClass, and needs no permission to")

	// These three defaults end up in pod templates and registered URLs. Changing one restarts pods, or
	// registers versions again, when the operator is upgraded.
	flags.StringVar(&c.TunnelImage, "tunnel-client-default-image",
		"ghcr.io/restatedev/restate-cloud-tunnel-client:0.6.0", "Image of tunnels that name none")
	flags.StringVar(&c.CanaryImage, "canary-image", build.DefaultCanaryImage,
		"Image of canary Jobs, and of the container that joins trusted CAs")
	flags.StringVar(&c.ClusterDNS, "cluster-dns", "cluster.local", "DNS suffix of the Kubernetes cluster")

	flags.StringVar(&c.DeletionPolicy, "default-storage-deletion-policy", string(v1.Retain),
		"Retain or Delete, for clusters that do not say")
	flags.BoolVar(&c.SnapshotSecrets, "snapshot-secrets", false,
		"Let spec.rollout.snapshotConfig copy Secrets too. The operator must be allowed to read and create them")
	flags.Var(&c.Uninherited, "uninherited-keys",
		"Further labels and annotations that children do not inherit. An entry that ends in / is a prefix")
}

// Cluster returns the settings of a RestateCluster's builder.
func (c *Children) Cluster() build.Settings {
	settings := build.Settings{
		OperatorNamespace:     c.Namespace,
		Scraper:               c.Scraper,
		CanaryImage:           c.CanaryImage,
		EKSCluster:            c.EKSCluster,
		GCPWorkloadIdentity:   c.GCPWorkloadIdentity,
		GCPPool:               c.GCPPool,
		Azure:                 c.Azure,
		AzureCanaryImage:      c.AzureCanaryImage,
		DefaultDeletionPolicy: v1.DeletionPolicy(c.DeletionPolicy),

		WithoutNetworkPolicies:       !c.ManageNetworkPolicies,
		WithoutSecretProviderClasses: !c.ManageSecretProviderClasses,
	}
	if c.LabelName != "" && c.LabelValue != "" {
		settings.OperatorLabels = map[string]string{c.LabelName: c.LabelValue}
	}
	return settings
}

// VariableOf returns the environment variable that sets a flag of the operator.
func VariableOf(flag string) string {
	if flag == "tunnel-client-default-image" {
		flag = "operator-" + flag
	}
	return strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}
