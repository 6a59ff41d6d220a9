//go:build linux

// Package manual runs the commands of getting started and of the production guide, as they are written.
// The cluster starts empty. test/delivery runs the pages for Flux and Argo CD.
package manual

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestMain(m *testing.M) {
	Main(m, []string{bed.SnapshotCRDs(), bed.Path(".tools", "crds", "prometheus")}, func(ctx context.Context) error {
		return errors.Join(Bed.StartSnapshots(ctx), Bed.AddZones(ctx, "a", "b", "c"), os.Setenv("IMAGE", HelloImage))
	})
}
