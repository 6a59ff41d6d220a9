//go:build linux

package upgrade

import (
	appsv1 "k8s.io/api/apps/v1"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// noHistory makes the operator deregister and delete a version as soon as it has drained.
const noHistory = `spec: {revisionHistoryLimit: 0}`

// service is a RestateDeployment that registers with the cluster of three nodes.
// A request reaches any of those, so the methods that depend on a registration first wait until all know it.
type service struct{ *Service }

func serviceOn(cluster *Cluster, name string) *service {
	s := cluster.Service(name)
	s.Restate = cluster.Restate
	return &service{s}
}

func (s *service) Hold() string {
	s.Helper()
	awaitRegistrations(s.World)
	return s.Service.Hold()
}

func (s *service) Greet(want string) {
	s.Helper()
	awaitRegistrations(s.World)
	s.Service.Greet(want)
}

func (s *service) ExpectRegistered(versions ...string) {
	s.Helper()
	awaitRegistrations(s.World)
	s.Service.ExpectRegistered(versions...)
}

// awaitOnlyVersion waits until the second version serves and nothing is left of the first.
func (s *service) awaitOnlyVersion(v1, v2 string) {
	s.Helper()
	s.Equal("the version that serves", s.AwaitReady(), v2)
	AwaitGone[appsv1.ReplicaSet](s.World, v1)
	AwaitGone[v1alpha1.RestateVersion](s.World, v1)
	s.ExpectRegistered(v2)
	s.Greet("v2")
}
