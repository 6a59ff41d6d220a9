//go:build linux

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

type serviceSettings struct {
	Public     bool
	Journal    string `json:"journal_retention"`
	Inactivity string `json:"inactivity_timeout"`
}

func settingsOf(s *Service) (inForce serviceSettings) {
	s.Helper()
	s.Admin(http.MethodGet, "/services/"+s.Handler, "", &inForce)
	return inForce
}

func setting(s *Service, values string) string {
	return fmt.Sprintf(`spec: {services: [{name: %s, %s}]}`, s.Handler, values)
}

func TestSettingsOutlastRolloutsAndChangesByHand(t *testing.T) {
	w := world(t)
	proxy, s := w.Proxy(Shared), w.Service("greeter")
	const all = "public: false, journalRetention: 36h, inactivityTimeout: 90s"
	fromGit := serviceSettings{Journal: "1d 12h", Inactivity: "1m 30s"}
	s.Create(proxy.Use(), s.Image("greeter:1", "SUSPENDS=1"), setting(s, all))
	v1 := s.AwaitReady()
	s.Equal("the settings", settingsOf(s), fromGit)
	status := s.Get().Status.Services[0]
	s.Equal("the retention in status", status.Settings["journalRetention"], "1d 12h")
	s.Contains(status.Warnings[0], "public for a moment", "in its code too")
	s.Contains(s.Plugin(0, "", "status", "rsd/greeter"), "public: false", "public for a moment")

	s.RollOut("greeter:2", "PRIVATE=1")
	s.Equal("the settings after a rollout", settingsOf(s), fromGit)
	s.Equal("the warnings once the code declares it private", len(s.Get().Status.Services[0].Warnings), 0)
	s.Equal("the version after a rollback", s.RollOut("greeter:1", "SUSPENDS=1"), v1)
	s.Equal("the settings after a rollback", settingsOf(s), fromGit)

	s.Admin(http.MethodPatch, "/services/"+s.Handler, `{"public":true,"journal_retention":"1h"}`, nil)
	s.Eventually(func() error { return Differ("the settings", settingsOf(s), fromGit) })
	s.AwaitEvent(meta.SettingsChanged, "{journalRetention: 36h}, in place of {journalRetention: 1h}")

	registrations := proxy.Count(Register)
	s.Change("%s", setting(s, "journalRetention: 36h"))
	s.Equal("the version", s.AwaitReady(), v1)
	s.Equal("the settings that the code declares", settingsOf(s), serviceSettings{Public: true, Journal: "1d 12h", Inactivity: "1s"})
	s.Equal("the registrations", proxy.Count(Register), registrations)

	patches := proxy.Count(ChangeSettings)
	s.RequestReconcile(s.Ref())
	s.Equal("the changes at rest", proxy.Count(ChangeSettings), patches)
}

func TestARefusedSettingStallsAndTheServiceIsPrivateAllTheSame(t *testing.T) {
	s := world(t).Service("greeter")
	s.Create(setting(s, "public: false, workflowCompletionRetention: 1d"))
	s.Contains(s.Await(Failed, meta.SettingsRefused), s.Handler, "unsupported")
	s.Equal("whether it is public", s.IsPublic(), false)
	s.Change("%s", setting(s, "public: false"))
	s.AwaitReady()
}

func TestARolloutTellsOfTheSettingsThatItResets(t *testing.T) {
	s, _ := world(t).Deploy()
	s.Admin(http.MethodPatch, "/services/"+s.Handler, `{"public":false}`, nil)
	s.RollOut("greeter:2", "SUSPENDS=1")
	s.AwaitEvent(meta.SettingsReset, s.Handler+" from {public: false} to {public: true}")
}

func TestADroppedSettingReturnsToTheCodesValueThatNoRecordHadNoted(t *testing.T) {
	s := world(t).Service("greeter")
	s.Create(s.Image("greeter:1", "SUSPENDS=1"))
	record := Get[v1alpha1.RestateVersion](s.World, s.AwaitReady())
	s.Admin(http.MethodPatch, "/services/"+s.Handler, `{"inactivity_timeout":"7m","journal_retention":"7d"}`, nil)
	// A version that the Rust operator has registered has no such note.
	s.Kubectl("", "patch", "restateversion", record.Name, "--type=json", "-p", `[{"op":"remove","path":"/spec/registrations/0/declaredSettings"}]`)

	s.Change("%s", setting(s, "inactivityTimeout: 5m"))
	s.AwaitReady()
	s.Change(`spec: {services: null}`)
	s.Eventually(func() error {
		return Differ("the settings", settingsOf(s), serviceSettings{Public: true, Journal: "7d", Inactivity: "1s"})
	})
}

// The gap runs from when a registration is sent until the change that makes the service private has been answered.
// That is an upper bound. docs/services.md quotes what this test logs.
func TestAPrivateServiceIsHiddenByTheCallAfterItsRegistration(t *testing.T) {
	w := world(t)
	proxy, s := w.Proxy(Shared), w.Service("greeter")
	var mu sync.Mutex
	var sent time.Time
	var changes []string
	var gaps []time.Duration
	proxy.Inject(Register, func(reply http.ResponseWriter, r *http.Request, restate http.Handler) {
		mu.Lock()
		sent = time.Now()
		mu.Unlock()
		restate.ServeHTTP(reply, r)
	})
	proxy.Inject(ChangeSettings, func(reply http.ResponseWriter, r *http.Request, restate http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		held := httptest.NewRecorder()
		restate.ServeHTTP(held, r)
		mu.Lock()
		if changes = append(changes, r.URL.Path+" "+string(body)); bytes.Contains(body, []byte("public")) {
			gaps = append(gaps, time.Since(sent))
		}
		mu.Unlock()
		reply.WriteHeader(held.Code)
		_, _ = held.Body.WriteTo(reply)
	})

	first := "A" + s.Handler
	offers := "SERVICES=" + first + " " + s.Handler
	s.Create(proxy.Use(), s.Image("greeter:1", offers),
		fmt.Sprintf(`spec: {services: [{name: %s, journalRetention: 2d}, {name: %s, public: false}]}`, first, s.Handler))
	s.AwaitReady()
	rollouts := map[bool]int{false: 1, true: 19}[IsLong()]
	for i := range rollouts {
		s.RollOut("greeter:1", offers, fmt.Sprint("ROLLOUT=", i))
	}

	mu.Lock()
	defer mu.Unlock()
	each := []string{"/services/" + s.Handler + ` {"public":false}`, "/services/" + first + ` {"journal_retention":"2d"}`}
	s.Equal("the changes", changes, slices.Repeat(each, rollouts+1))
	slices.Sort(gaps)
	t.Logf("In %d registrations the gap was %v in the median, and %v at most", len(gaps), gaps[len(gaps)/2], gaps[len(gaps)-1])
}
