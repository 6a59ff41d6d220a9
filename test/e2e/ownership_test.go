//go:build linux

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// rival describes a RestateDeployment in another namespace, which offers the same service.
func rival(s *Service) *Service {
	other := New(s.T).Service("rival")
	other.Handler, other.Restate = s.Handler, s.Restate
	return other
}

func listing(services ...string) string {
	return "spec: {services: [{name: " + strings.Join(services, "}, {name: ") + "}]}"
}

func keyOf(s *Service) string { return s.Name + "/" + s.Object }

// keepCalling calls a service until the returned function is called. That fails the test if any call has failed.
func keepCalling(s *Service) (stop func()) {
	ctx, cancel := context.WithCancel(s.Context())
	var caller sync.WaitGroup
	calls := 0
	caller.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			_, err := s.Restate.Call(s.Context(), s.Handler+"/greet", "")
			if calls++; err != nil && s.Context().Err() == nil {
				s.Errorf("call %d has failed: %v", calls, err)
				return
			}
		}
	})
	s.Cleanup(caller.Wait)
	return func() {
		cancel()
		caller.Wait()
		s.Equal("whether it was called", calls > 0, true)
	}
}

func TestAClashIsToldToBothAndAListEndsIt(t *testing.T) {
	w := world(t)
	s := w.Service("shop")
	s.Create(s.Image("greeter:1", "SERVICES="+s.Handler+" Kept"+s.Handler))
	s.AwaitReady()
	thief := rival(s)
	thief.Create(thief.Image("greeter:2"))
	thief.AwaitReady()
	s.Greet("v2")

	thief.AwaitEvent(meta.ServiceTaken, s.Handler, keyOf(s))
	s.AwaitEvent(meta.ServiceTaken, s.Handler, keyOf(thief))
	s.AwaitMetric(1, "restate_operator_service_taken", s.Name, s.Handler, keyOf(thief))
	s.Equal("its services", s.Get().Status.Services, []v1beta1.ServiceStatus{{Name: s.Handler, TakenBy: keyOf(thief)}})
	s.Contains(s.Plugin(0, "", "status", "rsd/shop"), "lost the service "+s.Handler, keyOf(thief))
	s.Contains(s.Plugin(1, "", "why", "rsd/shop"), s.Handler, keyOf(thief), "list it in spec.services")

	pods := s.PodUIDs(nil)
	s.Change("%s", listing(s.Handler))
	s.AwaitReady()
	s.Greet("v1")
	s.Equal("its pods", s.PodUIDs(nil), pods)
	s.Equal("who has taken it", s.Get().Status.Services[0].TakenBy, "")
	thief.Contains(thief.Await(Failed, meta.ServiceClaimed), s.Handler, keyOf(s))

	// Listing it too does not help, since Restate routes it to the other.
	thief.Change("%s", listing(s.Handler))
	thief.Change("%s", thief.Image("greeter:3"))
	thief.Contains(thief.Await(Failed, meta.ServiceClaimed), keyOf(s))
	thief.Equal("its registered versions", len(thief.Registered()), 1)
	s.Greet("v1")
}

func TestAVersionThatLacksAListedServiceIsNotRegistered(t *testing.T) {
	w := world(t)
	s := w.Service("shop")
	s.Create(listing(s.Handler))
	v1 := s.AwaitReady()

	s.Change("%s", s.Image("greeter:2", "SERVICES=Renamed"+s.Handler))
	s.Contains(s.Await(Failed, meta.ServiceMissing), "lists "+s.Handler, "It offers Renamed"+s.Handler)
	s.ExpectRegistered(v1)
	s.Greet("v1")

	s.Equal("the version after the revert", s.RollOut("greeter:1"), v1)
	s.Change("%s", listing(s.Handler, "Mistyped"))
	s.Contains(s.Await(Failed, meta.ServiceMissing), "Mistyped")
}

func TestAMistypedNameLeavesAPrivateServicePrivate(t *testing.T) {
	s := world(t).Service("greeter")
	s.Create(fmt.Sprintf(`spec: {services: [{name: %s, public: false}]}`, s.Handler))
	s.AwaitReady()
	s.Change(`spec: {services: [{name: Mistyped%s, public: false}]}`, s.Handler)
	s.Await(Failed, meta.ServiceMissing)
	var service struct{ Public bool }
	s.Admin("GET", "/services/"+s.Handler, "", &service)
	s.Equal("whether the service is public", service.Public, false)
}

func TestAServiceMovesWithNoFailedCall(t *testing.T) {
	// gated keeps the successor from being routed for longer than the old owner would need to drain.
	const gated = `spec: {rollout: {gates: [{name: go, approval: {}}]}}`
	deleteIt := func(s *Service) { s.Delete(s.Ref(), metav1.DeletePropagationBackground) }
	splitItOff := func(s *Service) {
		s.PatchYAML(s.Ref(), s.YAML(s.Merge(`{kind: RestateDeployment}`, listing("Kept"+s.Handler), s.Image("greeter:1", "SERVICES=Kept"+s.Handler))))
	}
	for name, move := range map[string]struct {
		release func(*Service)
		isFirst bool
	}{
		"to another namespace, which is applied first": {release: deleteIt},
		"to another namespace, after the deletion":     {release: deleteIt, isFirst: true},
		"into its own deployment, applied first":       {release: splitItOff},
		"into its own deployment, after the split":     {release: splitItOff, isFirst: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := world(t).Service("shop")
			delay := map[bool]int{false: 0, true: 3600}[move.isFirst]
			s.Create(s.Image("greeter:1", "SERVICES="+s.Handler+" Kept"+s.Handler), listing(s.Handler, "Kept"+s.Handler),
				fmt.Sprintf(`spec: {restate: {removedServices: Drain, drainDelaySeconds: %d}}`, delay))
			v1, stop, successor := s.AwaitReady(), keepCalling(s), rival(s)

			if move.isFirst {
				move.release(s)
				Await(s.World, s.Object, func(d *v1beta1.RestateDeployment) bool {
					return d.Status.Versions[len(d.Status.Versions)-1].State == v1beta1.VersionDraining
				})
				successor.Create(successor.Image("greeter:2"), listing(s.Handler), gated)
				s.AwaitVersion(v1, v1beta1.VersionDraining, meta.HeldByClaimant)
				s.Change(`spec: {restate: {drainDelaySeconds: 0}}`)
			} else {
				successor.Create(successor.Image("greeter:2"), listing(s.Handler))
				successor.Contains(successor.Await(Failed, meta.ServiceClaimed), keyOf(s))
				successor.Change(gated)
				successor.Await(InProgress, meta.AwaitingApproval)
				move.release(s)
			}
			s.Contains(s.AwaitVersion(v1, v1beta1.VersionDraining, meta.HeldByClaimant).Message, keyOf(successor))
			s.Greet("v1")

			successor.Change(`spec: {rollout: null}`)
			successor.AwaitReady()
			s.Greet("v2")
			successor.AwaitEvent(meta.ServiceHandedOver, keyOf(s))
			stop()
			s.Eventually(func() error {
				return Differ("the old owner's pods", len(s.Pods(v1)), 0)
			})
			s.Greet("v2")
		})
	}
}

func TestAClusterSaysWhoMayRegisterAndWhoseAServiceIs(t *testing.T) {
	c := cluster(t)
	c.Create(`spec: {security: {serviceOwnership: Namespace, namespaceSelector: {matchLabels: {restate: shared}}}}`)
	c.AwaitReady()
	admit := func(s *Service) {
		s.Kubectl("", "label", "namespace", s.Name, "restate=shared")
		s.RequestReconcile(s.Ref())
	}
	s := New(t).Service("shop")
	s.Restate = c.Restate

	// No record names the cluster yet, so only the node's own address shows where the last two lead.
	s.Create(fmt.Sprintf(`spec: {template: {metadata: {labels: {%s: "true"}}}}`, meta.AllowLabelPrefix+c.Name))
	for _, register := range []string{
		fmt.Sprintf("service: {name: restate, namespace: %s}", c.Name),
		fmt.Sprintf("url: 'http://restate.%s.svc.cluster.local:9070'", c.Name),
		fmt.Sprintf("url: 'http://%s:9070'", Get[corev1.Service](c.World, "restate").Spec.ClusterIP),
		"url: " + s.Proxy(c.Restate).URL,
		"cluster: " + c.Name,
	} {
		s.Patch(s.Ref(), `{"spec":{"restate":{"register":%s}}}`, onlyEndpoint(s, register))
		s.Contains(s.Await(Failed, meta.NamespaceNotAllowed), "RestateCluster "+c.Name, "restate=shared")
	}
	s.ExpectRegistered()
	admit(s)
	s.AwaitReady()
	stop := keepCalling(s)

	other := rival(s)
	other.Create(other.Image("greeter:2"), listing(s.Handler))
	other.Await(Failed, meta.NamespaceNotAllowed)
	admit(other)
	other.Contains(other.Await(Failed, meta.ServiceClaimed), keyOf(s), "the namespace that serves it")
	// The other's list counts for nothing, or it could stop every rollout here.
	s.RollOut("greeter:3")

	other.Change(`spec: {services: null}`)
	other.Await(Failed, meta.ServiceClaimed)
	s.Delete(s.Ref(), metav1.DeletePropagationBackground)
	other.AwaitReady()
	s.Greet("v2")
	stop()
	s.AwaitGone()
}

// onlyEndpoint returns the merge patch that replaces spec.restate.register.
func onlyEndpoint(s *Service, register string) []byte {
	endpoint := map[string]any{"cluster": nil, "service": nil, "url": nil}
	s.Must(yaml.Unmarshal([]byte(register), &endpoint))
	patch, err := json.Marshal(endpoint)
	s.Must(err)
	return patch
}

func TestAnotherTeamsIDOnAWorkloadGivesNoPowerOverItsVersion(t *testing.T) {
	s, v1 := world(t).Deploy()
	forger := New(t).Service("forger")
	forger.Create(`spec: {restate: {deletePolicy: force}}`)
	forged := forger.ReplicaSet(forger.AwaitReady())
	forged.ObjectMeta = metav1.ObjectMeta{
		Name: "forger-bcdfgh", Labels: forged.Labels, Annotations: map[string]string{meta.DeploymentIDAnnotation: s.Get().Status.DeploymentID},
	}
	forged.Spec.Replicas, forged.Spec.Selector.MatchLabels["copy"], forged.Spec.Template.Labels["copy"] = new(int32(0)), "yes", "yes"
	forger.World.Create(forged)
	Await(forger.World, forged.Name, func(r *appsv1.ReplicaSet) bool { return len(r.OwnerReferences) > 0 || r.DeletionTimestamp != nil })

	forger.Delete(forger.Ref(), metav1.DeletePropagationBackground)
	forger.AwaitGone()
	s.ExpectRegistered(v1)
	s.Admin(http.MethodGet, "/services/"+s.Handler, "", nil)
}

// The version that has last served is registered again if its Restate loses it, also once the spec names another.
func TestAVersionDoesNotReturnToAFormerRestateAgainstItsOwner(t *testing.T) {
	s, v1 := world(t).Deploy()
	proxy := s.Proxy(Shared)
	proxy.Inject(Routing, Answer(http.StatusServiceUnavailable, ""))
	s.Change("%s", proxy.Use())
	s.Await(InProgress, meta.AdminCallRejected)
	owner := rival(s)
	owner.Create(owner.Image("greeter:2"), listing(s.Handler))
	owner.AwaitReady()

	s.Admin(http.MethodDelete, "/deployments/"+s.Get().Status.DeploymentID+"?force=true", "", nil)
	proxy.Inject(Routing, Answer(http.StatusOK, `{"services":[]}`))
	proxy.Inject("GET /deployments", Answer(http.StatusOK, `{"deployments":[]}`))
	proxy.Inject(Register, Answer(http.StatusBadRequest, ""))
	s.AwaitEvent(meta.ServiceClaimed, v1, keyOf(owner))
	s.Greet("v2")
	s.Change(`spec: {restate: {deletePolicy: abandon}}`)
}
