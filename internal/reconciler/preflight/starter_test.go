package preflight

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/reconciler/events"
)

// fixture has a starter of two controllers. Widget needs a CRD, and Gadget needs permissions.
type fixture struct {
	*testing.T
	// Client is nil. The fixture has only the methods that the event recorder calls.
	client.Client
	starter *Starter
	rbac    *authorizer
	ended   chan error

	mu        sync.Mutex
	discovery http.Handler
	started   []string
	events    []string
}

// withFixture runs a test on synctest's clock. At first both controllers have what they need.
func withFixture(t *testing.T, name string, test func(*fixture)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			f := &fixture{T: t, rbac: &authorizer{webhookAllows: true}, discovery: servingWidgets(), ended: make(chan error, 1)}
			f.starter = &Starter{
				Controllers: []Controller{
					{Kind: "Widget", CRDs: []CRD{widgetCRD(t)}, Start: f.recordStart("Widget")},
					{Kind: "Gadget", Needs: []Need{{Rules: "events", Namespace: "home"}}, Start: f.recordStart("Gadget")},
				},
				Discovery: clientOf(f),
				Client:    f.rbac,
				Events:    events.NewRecorder(f),
				Pod:       corev1.ObjectReference{Namespace: "home", Name: "operator"},
			}
			test(f)
		})
	})
}

func (f *fixture) recordStart(kind string) func(context.Context) error {
	return func(context.Context) error {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.started = append(f.started, kind)
		return nil
	}
}

func (f *fixture) start() {
	go func() { _ = f.starter.Events.Start(f.Context()) }()
	go func() { f.ended <- f.starter.Start(f.Context()) }()
	synctest.Wait()
}

func (f *fixture) pass(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

func (f *fixture) serve(discovery http.Handler) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.discovery = discovery
}

func (f *fixture) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.discovery.ServeHTTP(w, r)
}

func (f *fixture) authorize(allowed bool, err error) {
	f.rbac.mu.Lock()
	defer f.rbac.mu.Unlock()
	f.rbac.webhookAllows, f.rbac.err = allowed, err
}

func (f *fixture) Create(_ context.Context, object client.Object, _ ...client.CreateOption) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	event := object.(*eventsv1.Event)
	f.events = append(f.events, fmt.Sprintf("%s %s: %s", event.Type, event.Reason, event.Note))
	return nil
}

// Patch gets the repeats of an event.
func (*fixture) Patch(context.Context, client.Object, client.Patch, ...client.PatchOption) error {
	return nil
}

// expect checks which controllers have been started, each exactly once, and which are pending.
func (f *fixture) expect(started []string, pending ...string) {
	f.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.ended) > 0 {
		f.Fatalf("the starter has ended with %v", <-f.ended)
	}
	gotStarted, gotPending := slices.Sorted(slices.Values(f.started)), f.starter.Pending()
	if !slices.Equal(gotStarted, started) || !slices.Equal(gotPending, pending) {
		f.Errorf("started %q with %q pending, want %q with %q", gotStarted, gotPending, started, pending)
	}
}

func (f *fixture) expectEvents(want ...string) {
	f.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Equal(f.events, want) {
		f.Errorf("recorded %q, want %q", f.events, want)
	}
}

var both = []string{"Gadget", "Widget"}

func TestTheStarter(t *testing.T) {
	withFixture(t, "starts each controller at once, and only once", func(f *fixture) {
		f.start()
		f.expect(both)
		f.pass(time.Hour)
		f.expect(both)
		f.expectEvents()
	})
	withFixture(t, "holds back only the controller whose CRD is missing, and says so", func(f *fixture) {
		f.serve(documents{})
		f.start()
		f.pass(time.Minute + time.Second)
		f.expect([]string{"Gadget"}, "Widget")

		f.serve(servingWidgets())
		f.pass(retryInterval)
		f.expect(both)
		f.pass(time.Hour)
		f.expectEvents(
			"Warning WaitingForCRD: Apply the CRDs of this operator's release. Waiting for widgets.example.dev (not installed)",
			"Normal CRDsAvailable: All CRDs are installed and current",
		)
	})
	withFixture(t, "holds back only the controller that lacks permissions, and says so", func(f *fixture) {
		f.authorize(false, nil)
		f.start()
		f.pass(time.Minute + time.Second)
		f.expect([]string{"Widget"}, "Gadget")

		f.authorize(true, nil)
		f.pass(retryInterval)
		f.expect(both)
		f.expectEvents("Warning WaitingForRBAC: Apply the RBAC of this operator's release. Waiting for the rights to " +
			"create events.events.k8s.io in home, patch events.events.k8s.io in home")
	})
	withFixture(t, "waits out an API server that is down, with a prompt first retry", func(f *fixture) {
		f.serve(answering(http.StatusServiceUnavailable))
		f.authorize(true, errors.New("connection refused"))
		f.start()
		f.expect(nil, "Widget", "Gadget")

		f.serve(servingWidgets())
		f.authorize(true, nil)
		f.pass(firstRetry)
		f.expect(both)
	})
	withFixture(t, "records no event if it does not know its pod", func(f *fixture) {
		f.starter.Pod.Name = ""
		f.serve(documents{})
		f.start()
		f.pass(time.Minute)
		f.expectEvents()
	})
	withFixture(t, "keeps a controller pending while it fills its caches", func(f *fixture) {
		f.starter.Controllers[0].Start = func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		}
		f.start()
		f.expect([]string{"Gadget"}, "Widget")
	})
}

func TestARunningControllerIsPendingWhileItsCRDCannotBeConfirmed(t *testing.T) {
	for name, discovery := range map[string]http.Handler{
		"after the CRD is replaced by an older one":           servingWidgets(`"size"`, `"other"`),
		"after a refusal that would have been fatal at first": answering(http.StatusForbidden),
	} {
		withFixture(t, name, func(f *fixture) {
			f.start()
			f.serve(discovery)
			f.pass(recheckInterval)
			f.expect(both, "Widget")

			f.serve(servingWidgets())
			f.pass(retryInterval)
			f.expect(both)
		})
	}
}

func TestTheStarterEndsWithAnErrorThatWaitingCannotCure(t *testing.T) {
	expectEnd := func(f *fixture, want error) {
		f.Helper()
		f.start()
		if len(f.ended) == 0 {
			f.Fatal("the starter goes on")
		}
		if err := <-f.ended; !errors.Is(err, want) {
			f.Errorf("got %v, want %v", err, want)
		}
	}
	withFixture(t, "a refused credential", func(f *fixture) {
		f.serve(answering(http.StatusUnauthorized))
		expectEnd(f, ErrFatal)
	})
	withFixture(t, "a controller that fails to start", func(f *fixture) {
		failure := errors.New("cannot fill the cache")
		f.starter.Controllers[0].Start = func(context.Context) error { return failure }
		expectEnd(f, failure)
	})
}
