package cluster_test

import (
	"testing"

	"github.com/restate-gitops/restate-operator/test/sim"
)

func TestSimulation(t *testing.T) { sim.Explore(t, sim.Clusters, 10) }
