//go:build linux

// Package troubles makes a user's ordinary mistakes on the bed. Each must be named in status, and must heal.
package troubles

import (
	"context"
	"errors"
	"testing"

	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestMain(m *testing.M) {
	Main(m, []string{bed.Path("crd")}, func(ctx context.Context) error {
		err := errors.Join(
			Bed.InstallRBAC(ctx, "aws"), StartWebhook(ctx, "troubles", mutate),
			InstallStandInCRD(ctx, build.PodIdentityAssociationKind, "podidentityassociations"),
		)
		if err != nil {
			return err
		}
		Operator, err = Bed.StartOperator(ctx, bed.OperatorOptions{Env: []string{"AWS_POD_IDENTITY_ASSOCIATION_CLUSTER=eks"}})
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
