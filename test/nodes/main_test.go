//go:build linux

// Package nodes tests clusters of several real Restate nodes, under a client that counts its writes.
// They run one at a time, since a node that is short of CPU looks dead to its peers.
package nodes

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestMain(m *testing.M) {
	Main(m, []string{bed.Path("crd"), bed.SnapshotCRDs()}, func(ctx context.Context) error {
		return errors.Join(Bed.InstallRBAC(ctx), StartGovernance(ctx), Bed.StartSnapshots(ctx), startOperator(ctx))
	})
}

func startOperator(ctx context.Context) (err error) {
	if Operator, err = Bed.StartOperator(ctx, bed.OperatorOptions{Env: []string{"NODE_SCRAPER=" + scrapers + "/app=prometheus"}}); err != nil {
		return err
	}
	return Operator.AwaitReady(ctx)
}

// cluster is a RestateCluster with a service that counts.
type cluster struct {
	*Cluster
	patches []string
	// folder is where its runbooks are run.
	folder string
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	return &cluster{Cluster: New(t).Cluster(), folder: t.TempDir()}
}

func (c *cluster) crashOperator() {
	c.Helper()
	Operator.Stop(syscall.SIGKILL)
	c.Must(startOperator(context.Background()))
}

// commit holds plan --live to a verdict, and then applies a patch.
func (c *cluster) commit(verdict, format string, args ...any) {
	c.Helper()
	c.patches = append(c.patches, fmt.Sprintf(format, args...))
	manifest := c.YAML(c.Manifest(c.patches...))
	planned, _ := c.TryPlugin(manifest, "plan", "--live", "-", "--prune=false")
	c.Contains(planned, verdict)
	c.Kubectl(manifest, "apply", "--server-side", "-f", "-")
}

// counter writes to several keys for as long as a test runs, and checks that no acknowledged write is lost.
type counter struct {
	*cluster
	stop    context.CancelFunc
	writers sync.WaitGroup
	mu      sync.Mutex
	acked   [8]int
}

func (c *cluster) startCounting() *counter {
	c.Helper()
	s := New(c.T).Service("counter")
	s.Restate = c.Restate
	s.Create(s.Image("greeter:1", "OBJECTS=Counter"), `spec: {restate: {deletePolicy: abandon}}`)
	s.AwaitReady()
	ctx, stop := context.WithCancel(c.Context())
	count := &counter{cluster: c, stop: stop}
	for key := range count.acked {
		count.writers.Go(func() {
			for ctx.Err() == nil {
				count.add(key)
				time.Sleep(200 * time.Millisecond)
			}
		})
	}
	c.Cleanup(count.writers.Wait)
	count.awaitWrites()
	return count
}

// add repeats one write under one idempotency key until it is acknowledged. Its result must be the count of all so far.
func (c *counter) add(key int) {
	want := c.counts()[key] + 1
	for c.Context().Err() == nil {
		ctx, cancel := context.WithTimeout(c.Context(), 2*time.Second)
		status, reply, _ := bed.FetchWith(ctx, http.MethodPost, fmt.Sprintf("%s/Counter/%d/add", c.Restate.Ingress(), key), "",
			http.Header{"Idempotency-Key": {fmt.Sprint(want)}})
		cancel()
		if status != http.StatusOK {
			time.Sleep(100 * time.Millisecond)
			continue
		}
		if strings.TrimSpace(reply) != fmt.Sprint(want) {
			c.Errorf("write %d of key %d gives %s", want, key, reply)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.acked[key] = want
		return
	}
}

func (c *counter) counts() [8]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.acked
}

// awaitWrites waits until every key has taken another write, and so has shown all its earlier ones.
func (c *counter) awaitWrites() {
	c.Helper()
	before := c.counts()
	c.Eventually(func() error {
		for key, count := range c.counts() {
			// The first may have been answered before now.
			if count < before[key]+2 {
				return fmt.Errorf("key %d stays at %d", key, count)
			}
		}
		return nil
	})
}

func (c *counter) finish() {
	c.Helper()
	c.awaitWrites()
	c.stop()
	c.Logf("All acknowledged writes are there: %v", c.counts())
}

func (c *cluster) pod(ordinal int) *corev1.Pod {
	c.Helper()
	return Get[corev1.Pod](c.World, fmt.Sprint("restate-", ordinal))
}

func (c *cluster) members() (all []string) {
	for _, node := range c.Get().Status.Nodes {
		all = append(all, node.Name+" "+node.State)
	}
	return all
}

// watchRestarts returns a function that gives the order in which pods were stopped, and the most that were ever down at once.
func (c *cluster) watchRestarts() func() (order []string, most int) {
	c.Helper()
	events, err := Bed.Client.Watch(c.Context(), &corev1.PodList{}, client.InNamespace(c.Name), client.MatchingLabels(v1.SelectorLabels(c.Name)),
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
	c.Must(err)
	var order []string
	down, most, done := map[string]bool{}, 0, make(chan struct{})
	go func() {
		defer close(done)
		for event := range events.ResultChan() {
			pod, isPod := event.Object.(*corev1.Pod)
			if !isPod {
				continue
			}
			if event.Type == watch.Deleted {
				order = append(order, pod.Name)
			}
			if delete(down, pod.Name); !bed.IsReady(pod) || pod.DeletionTimestamp != nil {
				down[pod.Name] = true
			}
			most = max(most, len(down))
		}
	}()
	return func() ([]string, int) {
		events.Stop()
		<-done
		return order, most
	}
}
