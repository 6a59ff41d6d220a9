//go:build linux

// Package e2e tests the operator as its users meet it. The tests share one operator, and run in parallel.
package e2e

import (
	"context"
	"errors"
	"testing"

	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestMain(m *testing.M) {
	Main(m, []string{bed.Path("crd"), KnativeCRDs(), bed.Path(".tools", "crds", "csi")}, func(ctx context.Context) error {
		err := errors.Join(
			Bed.InstallRBAC(ctx, "aws", "gcp"), makeCloudCertificates(),
			InstallStandInCRD(ctx, build.PodIdentityAssociationKind, "podidentityassociations"),
			InstallStandInCRD(ctx, build.IAMPolicyMemberKind, "iampolicymembers"),
		)
		if err != nil {
			return err
		}
		Operator, err = Bed.StartOperator(ctx, bed.OperatorOptions{Env: []string{
			"SSL_CERT_FILE=" + cloudCAFile(),
			"AWS_POD_IDENTITY_ASSOCIATION_CLUSTER=eks", "GCP_WORKLOAD_IDENTITY=true",
		}})
		if err != nil {
			return err
		}
		return errors.Join(Operator.AwaitReady(ctx), StartShared(ctx))
	})
}

// world starts a parallel test with a namespace of its own.
func world(t *testing.T) *World {
	t.Helper()
	t.Parallel()
	return New(t)
}

// cluster starts a parallel test whose namespace is left to its RestateCluster.
func cluster(t *testing.T) *Cluster {
	t.Helper()
	t.Parallel()
	return Bare(t).Cluster()
}
