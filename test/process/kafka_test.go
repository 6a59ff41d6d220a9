//go:build linux

package process

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// Each record has a key of its own, and adds one to that key's counter. So the counters show which records were lost,
// and which were invoked twice.
func TestNoRecordIsLostThroughRolloutsChangesAndDeaths(t *testing.T) {
	for _, release := range []string{"1.8.1", "1.7.12"} {
		t.Run(release, func(t *testing.T) {
			if release != "1.8.1" {
				OnlyLong(t)
			}
			w := world(t)
			k := newKafkaStory(w, release)
			k.giveThePassword()
			k.consume(10_000)
			w.Equal("the deaths", k.deaths.Load(), int32(5))
			k.expectNoPassword()
			k.delete()
		})
	}
}

type kafkaStory struct {
	*Service
	cluster *Cluster
	kafka   *Kafka
	proxy   *Proxy
	// keepsIDs is true of a Restate that takes the operator's id for a subscription, and so repeats no record.
	keepsIDs bool

	operator atomic.Pointer[bed.Operator]
	logs     []string
	deaths   atomic.Int32
}

func newKafkaStory(w *World, release string) *kafkaStory {
	k := &kafkaStory{Service: w.Service("orders"), cluster: New(w.T).Cluster(), kafka: w.StartKafka(), keepsIDs: release == "1.8.1"}
	k.Restate, k.proxy = k.cluster.Restate, w.Proxy(k.cluster.Restate)
	k.revive()
	k.cluster.Create(k.kafka.Use(), fmt.Sprintf(`spec: {compute: {image: "restatedev/restate:%s"}}`, release))
	return k
}

// giveThePassword makes each mistake that there is with it, and leaves Restate with a wrong one.
func (k *kafkaStory) giveThePassword() {
	c := k.cluster
	c.Contains(c.Await(Failed, meta.KafkaNotConfigured), "permission", c.Name+"/kafka")
	c.LetOperatorRead("kafka")
	c.AwaitReconcile()
	c.Contains(c.Await(InProgress, meta.KafkaNotConfigured), "does not exist")
	c.World.Create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "kafka"}, StringData: map[string]string{"pasword": "stale-horse"}})
	c.Contains(c.Await(Failed, meta.KafkaNotConfigured), `no text under the key "password"`)
	k.setPassword("stale-horse")
	c.AwaitReady()
}

func (k *kafkaStory) setPassword(password string) {
	k.Helper()
	k.cluster.Patch(Get[corev1.Secret](k.cluster.World, "kafka"), `{"stringData":{"password":%q}}`, password)
}

func (k *kafkaStory) image(name string) string {
	return k.Image(name, "SERVICES=Idle", "OBJECTS="+k.Handler)
}

func (k *kafkaStory) subscribe(options string) string {
	return fmt.Sprintf(`spec: {services: [{name: %s, subscriptions: [{cluster: main, topic: orders, handler: add,
  options: {auto.offset.reset: earliest, %s}}]}]}`, k.Handler, options)
}

// dieAt makes a commit, and kills the operator once a call has taken effect and before it gets the reply.
func (k *kafkaStory) dieAt(call string, commit func()) {
	k.Helper()
	before := k.deaths.Load()
	var isSpent atomic.Bool
	k.proxy.Inject(call, func(reply http.ResponseWriter, r *http.Request, restate http.Handler) {
		if isDryRun(r) || isSpent.Swap(true) {
			restate.ServeHTTP(reply, r)
			return
		}
		restate.ServeHTTP(httptest.NewRecorder(), r)
		k.operator.Load().Stop(syscall.SIGKILL)
		k.deaths.Add(1)
	})
	commit()
	k.Eventually(func() error { return Differ("the deaths", k.deaths.Load(), before+1) })
	k.logs = append(k.logs, k.operator.Load().Log())
}

func isDryRun(r *http.Request) bool {
	body, _ := io.ReadAll(r.Body) // A body that is cut off fails in Restate.
	r.Body = io.NopCloser(bytes.NewReader(body))
	return bytes.Contains(body, []byte("dry_run"))
}

// revive does not wait until the operator is ready, since it may die again before.
func (k *kafkaStory) revive() { k.operator.Store(k.LaunchOperator(bed.OperatorOptions{})) }

func (k *kafkaStory) consume(records int) {
	// Each step begins while records of the one before are still on their way.
	const steps = 5
	produced := 0
	produce := func() {
		k.kafka.Produce("orders", produced, produced+records/steps)
		produced += records / steps
	}
	settle := func() Subscription {
		k.revive()
		k.AwaitReady()
		produce()
		return k.OnlySubscription()
	}

	k.dieAt(Subscribe, func() { k.Create(k.proxy.Use(), k.image("greeter:1"), k.subscribe("client.id: first")) })
	first := settle()
	k.Equal("the group", first.Options["group.id"], "restate."+k.Handler+".orders")
	k.setPassword(KafkaPassword + "\n")
	k.awaitCounters(1)

	k.dieAt(Register, func() { k.Change("%s", k.image("greeter:2")) })
	k.Equal("the subscription after a rollout", settle(), first)

	k.dieAt(Unsubscribe, func() { k.Change("%s", k.subscribe("client.id: second")) })
	produce()
	k.dieAt(Subscribe, k.revive)
	second := settle()
	k.Equal("the option", second.Options["client.id"], "second")
	k.Equal("the group", second.Options["group.id"], first.Options["group.id"])
	k.Equal("whether it has kept its id", second.ID == first.ID, k.keepsIDs)

	k.dieAt(Register, func() { k.Change("%s", k.image("greeter:3")) })
	k.Equal("the subscription after another rollout", settle(), second)

	k.awaitCounters(records)
	k.Equal("the subscriptions that were made", k.proxy.Count(Subscribe), 2)
	k.Equal("the subscription in status", k.Get().Status.Services[0].Subscriptions[0].ID, second.ID)
	repeated := k.count("value_utf8 <> '1'")
	k.Logf("%d of %d records were invoked more than once", repeated, records)
	if k.keepsIDs {
		k.Equal("the records that were invoked more than once", repeated, 0)
	}
}

func (k *kafkaStory) count(where string) int {
	k.Helper()
	var reply struct{ Rows []struct{ N int } }
	k.Admin(http.MethodPost, "/query", fmt.Sprintf(`{"query": "SELECT count(*) AS n FROM state WHERE %s"}`, where), &reply)
	return reply.Rows[0].N
}

// awaitCounters waits for as long as more records arrive.
func (k *kafkaStory) awaitCounters(least int) {
	k.Helper()
	for have := 0; have < least; {
		before := have
		k.Eventually(func() error {
			if have = k.count("true"); have < min(before+1000, least) {
				return fmt.Errorf("%d of %d records have arrived", have, least)
			}
			return nil
		})
	}
}

func (k *kafkaStory) expectNoPassword() {
	k.Helper()
	stored := k.Kubectl("", "get", "restateclusters,restatedeployments,restateversions,events", "--all-namespaces", "-o", "yaml")
	for _, text := range append(k.logs, k.operator.Load().Log(), stored) {
		k.Equal("whether a password shows", strings.Contains(text, "-horse"), false)
	}
	k.Contains(stored, "Gave Restate the Kafka cluster main")
}

// delete drains while records keep coming.
func (k *kafkaStory) delete() {
	k.Delete(k.Ref(), metav1.DeletePropagationBackground)
	next := 1_000_000
	k.Eventually(func() error {
		k.kafka.Produce("orders", next, next+1)
		next++
		return Differ("what is left", k.Kubectl("", "get", "restatedeployments", "-o", "name"), "")
	})
	k.Equal("the subscriptions", len(k.Subscriptions()), 0)

	k.cluster.Change(`spec: {kafkaClusters: null}`)
	k.cluster.AwaitReady()
	var left struct{ Clusters []struct{ Name string } }
	k.Admin(http.MethodGet, "/kafka-clusters", "", &left)
	k.Equal("the Kafka clusters", len(left.Clusters), 0)
	k.cluster.Prune()
}
