//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// These tests need no broker, since Restate keeps a subscription whether or not it can read. test/process has records.

// withKafka gives the shared Restate a Kafka cluster that is named like the test. Nothing listens at its address.
func withKafka(s *Service) *Service {
	s.Helper()
	s.Admin(http.MethodPost, "/kafka-clusters", fmt.Sprintf(`{"name":%q,"properties":{"bootstrap.servers":"127.0.0.1:1"}}`, s.Name), nil)
	return s
}

func subscribing(s *Service, cluster string, fields ...string) string {
	return fmt.Sprintf(`spec: {services: [{name: %s, subscriptions: [{cluster: %s, topic: orders, %s}]}]}`, s.Handler, cluster, strings.Join(fields, ", "))
}

func subscribeByHand(s *Service, topic, handler string) (made Subscription) {
	s.Helper()
	s.Admin(http.MethodPost, "/subscriptions", fmt.Sprintf(`{"source":"kafka://%s/%s","sink":"service://%s/%s"}`, s.Name, topic, s.Handler, handler), &made)
	return made
}

func TestASubscriptionMadeByHandIsAdoptedOrLeftAlone(t *testing.T) {
	s, v1 := world(t).Deploy()
	adopted, other := subscribeByHand(withKafka(s), "orders", "greet"), subscribeByHand(s, "returns", "nap")

	s.Change("%s", subscribing(s, s.Name, "handler: greet", "group: another"))
	s.Contains(s.Await(Failed, meta.SubscriptionRefused), "invoked twice", "Set group to "+adopted.ID)
	s.Change("%s", subscribing(s, s.Name, "handler: greet"))
	s.AwaitReady()
	status := s.Get().Status.Services[0]
	s.Equal("the id in status", status.Subscriptions[0].ID, adopted.ID)
	s.Contains(status.Warnings[0], "Git lacks the group", adopted.ID)
	s.Equal("the subscriptions", len(s.Subscriptions()), 2)

	s.Change("%s", s.Image("greeter:2", "NEVER_NAPS=1"))
	s.Contains(s.Await(Failed, meta.HandlerMissing), other.ID, "does not declare")
	s.ExpectRegistered(v1)

	s.Change("%s", s.Image("greeter:1"))
	s.Change(`spec: {services: null}`)
	s.AwaitReady()
	s.Equal("what is left", s.OnlySubscription(), other)
	s.AwaitEvent(meta.Unsubscribed, adopted.ID)

	invocation := s.Hold()
	s.Delete(s.Ref(), metav1.DeletePropagationBackground)
	s.AwaitEvent(meta.SubscriptionsLeft, other.ID, "made by hand")
	s.Release(invocation, "v1")
	s.AwaitGone()
	s.Equal("what is left after the deletion", s.OnlySubscription(), other)
}

func TestAVersionMustHaveTheSubscribedHandler(t *testing.T) {
	s := world(t).Service("greeter")
	s.Create(subscribing(s, s.Name, "handler: nap"))
	s.Contains(s.Await(InProgress, meta.KafkaClusterNotFound), "no Kafka cluster named "+s.Name)
	withKafka(s).RequestReconcile(s.Ref())
	v1, first := s.AwaitReady(), s.OnlySubscription()
	s.AwaitEvent(meta.Subscribed, "restate."+s.Handler+".orders")

	s.Change("%s", s.Image("greeter:2", "NEVER_NAPS=1"))
	s.Contains(s.Await(Failed, meta.HandlerMissing), s.Handler+"/nap", "It has charge, greet")
	s.ExpectRegistered(v1)

	s.Change("%s", subscribing(s, s.Name, "handler: greet"))
	s.AwaitReady()
	second := s.OnlySubscription()
	s.Equal("the handler", second.Sink, "service://"+s.Handler+"/greet")
	s.Equal("the group", second.Options["group.id"], first.Options["group.id"])

	s.Admin(http.MethodDelete, "/subscriptions/"+second.ID, "", nil)
	s.RequestReconcile(s.Ref())
	s.Equal("the group after a deletion by hand", s.OnlySubscription().Options["group.id"], first.Options["group.id"])
}

func TestADeletionEndsPassesOnOrLeavesItsSubscriptions(t *testing.T) {
	for policy, stays := range map[string]bool{"force": false, "background": false, "orphan": true, "abandon": true} {
		t.Run(policy, func(t *testing.T) {
			s := withKafka(world(t).Service("greeter"))
			s.Create(subscribing(s, s.Name, "handler: greet"), fmt.Sprintf(`spec: {restate: {deletePolicy: %s}}`, policy))
			s.AwaitReady()
			made := s.OnlySubscription()
			s.Delete(s.Ref(), metav1.DeletePropagationBackground)
			s.AwaitGone()
			if stays {
				s.AwaitEvent(meta.SubscriptionsLeft, made.ID)
				s.Equal("the subscription", s.OnlySubscription(), made)
				return
			}
			s.Eventually(func() error { return Differ("the subscriptions", len(s.Subscriptions()), 0) })
		})
	}

	t.Run("with its namespace", func(t *testing.T) {
		s := withKafka(world(t).Service("greeter"))
		s.Create(subscribing(s, s.Name, "handler: greet"))
		s.AwaitReady()
		s.Kubectl("", "delete", "namespace", s.Name, "--wait=false")
		s.AwaitGone()
		s.ExpectRegistered()
		s.Equal("the subscriptions", len(s.Subscriptions()), 0)
	})

	t.Run("to a successor", func(t *testing.T) {
		s := withKafka(world(t).Service("greeter"))
		s.Create(subscribing(s, s.Name, "handler: greet"))
		s.AwaitReady()
		made, successor := s.OnlySubscription(), rival(s)
		successor.Create(subscribing(s, s.Name, "handler: greet"))
		successor.Await(Failed, meta.ServiceClaimed)
		s.Delete(s.Ref(), metav1.DeletePropagationBackground)
		successor.AwaitReady()
		s.AwaitGone()
		s.Equal("the subscription", s.OnlySubscription(), made)
		s.Equal("its id in the successor's status", successor.Get().Status.Services[0].Subscriptions[0].ID, made.ID)
		s.Equal("the subscriptions that were ended", len(s.Notes(meta.Unsubscribed)), 0)
	})
}

// Restate 1.7 ignores the id of a new subscription, and by default enforces no limit.
func TestRestate17GetsOneSubscriptionAfterALostReplyAndSaysThatItEnforcesNoLimit(t *testing.T) {
	c := cluster(t)
	c.Create(`spec: {compute: {image: "restatedev/restate:1.7.12"}, kafkaClusters: [{name: main, brokers: ["127.0.0.1:1"]}],
  limits: [{pattern: acme, concurrency: 2}]}`)
	c.Contains(c.Await(Failed, meta.Unsupported), "1.7.12", "does not enforce")
	c.Equal("whether the limit is enforced", c.Get().Status.Limits[0].Enforced, false)

	s := New(t).Service("greeter")
	s.Restate = c.Restate
	proxy := s.Proxy(c.Restate)
	proxy.Inject(Subscribe, func(_ http.ResponseWriter, r *http.Request, restate http.Handler) {
		restate.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	})
	s.Create(proxy.Use(), subscribing(s, "main", "handler: greet"), `spec: {restate: {deletePolicy: force}}`)
	s.AwaitReady()
	s.Equal("the id in status", s.Get().Status.Services[0].Subscriptions[0].ID, s.OnlySubscription().ID)
	s.Equal("the subscriptions that were sent", proxy.Count(Subscribe), 1)

	c.Change(`spec: {kafkaClusters: null, limits: null}`)
	c.Contains(c.Await(InProgress, meta.KafkaNotConfigured), "while a subscription names it")
	s.Delete(s.Ref(), metav1.DeletePropagationBackground)
	c.AwaitReady()
	c.AwaitEvent(meta.KafkaConfigured, "Removed the Kafka cluster main")
}
