//go:build linux

package plugin

import (
	"bufio"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/plugin/incident"
	"github.com/restate-gitops/restate-operator/internal/restate/admin"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// onCall is a user who has only the rights that the manual lists.
type onCall struct {
	*World
	flags []string
}

func newOnCall(w *World, cluster bed.Restate) onCall {
	w.Helper()
	group := "on-call-" + w.Name
	roles := strings.NewReplacer("on-call", group, "namespace: shop", "namespace: "+w.Name,
		"namespace: restate", "namespace: "+string(cluster), "[restate]", "["+string(cluster)+"]",
	).Replace(w.ReadFile(bed.Path("docs", "examples", "on-call", "roles.yaml")))
	if string(cluster) == w.Name {
		// The two roles of one name would be in one namespace.
		roles = strings.Replace(roles, "name: "+group, "name: services", 3)
	}
	_, err := Bed.Kubectl(w.Context(), roles, "apply", "-f", "-")
	w.Must(err)
	user := onCall{World: w, flags: []string{"--as=someone", "--as-group=" + group}}
	w.Eventually(func() error {
		_, err := Bed.Kubectl(w.Context(), "", append([]string{"get", "restateclusters"}, user.flags...)...)
		return err
	})
	return user
}

func (u onCall) run(code int, args ...string) string {
	u.Helper()
	return u.Plugin(code, "", slices.Concat(u.flags, args)...)
}

// start runs a command that goes on until the test ends, and returns its output.
func (u onCall) start(args ...string) *bufio.Scanner {
	u.Helper()
	command := Bed.Command(u.Context(), "kubectl", slices.Concat([]string{"restate", "-n", u.Name}, u.flags, args)...)
	output, err := command.StdoutPipe()
	u.Must(err)
	u.Must(command.Start())
	u.Cleanup(func() { _ = command.Wait() }) // It is killed as the test ends.
	return bufio.NewScanner(output)
}

// awaitInvocations waits until the listed invocations are as given, each as its version, its handler and its state.
func (u onCall) awaitInvocations(want ...string) (listed []incident.Invocation) {
	u.Helper()
	slices.Sort(want)
	u.Eventually(func() error {
		u.Must(json.Unmarshal([]byte(u.run(0, "invocations", "rsd/greeter", "-o", "json")), &listed))
		var got []string
		for _, i := range listed {
			_, handler, _ := strings.Cut(i.Target, "/")
			got = append(got, i.Version+" "+handler+" "+i.State)
		}
		slices.Sort(got)
		return Differ("the invocations", got, want)
	})
	return listed
}

func send(s *Service, handler, input string) string {
	s.Helper()
	invocation, err := s.Restate.Send(s.Context(), s.Handler+"/"+handler, input)
	s.Must(err)
	return invocation
}

func TestAStuckDrainIsClearedWithoutCurl(t *testing.T) {
	w := world(t)
	u, s := newOnCall(w, Shared), w.Service("greeter")
	s.Create(s.Image("greeter:1", "HANGS=1", "SUSPENDS=1"))
	v1 := s.AwaitReady()
	held, unpinned := s.Hold(), send(s, "greet", "")
	send(s, "nap", "")
	u.awaitInvocations(v1+" hold suspended", v1+" greet running", v1+" nap suspended")
	v2 := s.RollOut("greeter:2")
	s.Must(bed.FetchJSON(t.Context(), http.MethodPost, s.Restate.Ingress()+"/"+s.Handler+"/greet/send?delay=1h", "", new(struct{})))
	id := s.AwaitVersion(v1, v1beta1.VersionDraining, meta.HeldByInvocations).DeploymentID

	next := fmt.Sprintf("kubectl restate -n %s invocations rsd/greeter --version %s", w.Name, v1)
	w.Contains(u.run(0, "status", "rsd/greeter"), id+". Next: "+next)
	w.Contains(u.run(0, "why", "rsd/greeter"), id, next)
	w.Contains(squeeze(u.run(0, "invocations", "rsd/greeter", "--version", id)), unpinned+" "+s.Handler+"/greet running no", "3 invocations.")

	w.Contains(u.run(2, "kill", "rsd/greeter"), "say which")
	w.Contains(u.run(2, "kill", "rsd/greeter", "--all", "--version="), "is empty")
	w.Contains(u.run(2, "kill", "rsd/greeter", "--version", "v1"), "The versions are "+v2+", "+v1)
	w.Contains(u.run(2, "kill", "rsd/greeter", "--id", held, "--id", "inv_mistyped", "-y"), "inv_mistyped has ended, or")
	w.Contains(u.run(2, "kill", "rsd/greeter", "--target", "mistyped", "-y"), "has the target mistyped")
	w.Contains(u.run(2, "kill", "rsd/greeter", "--state", "stuck"), "The states are")
	w.Contains(u.run(2, "kill", "rsd/greeter", "--version", v1), "3 invocations to kill: 1 running on "+v1+", 2 suspended", "Add --yes")
	w.Contains(u.run(0, "kill", "rsd/greeter", "--all", "--dry-run", "--yes"), held, "nothing was changed")
	u.awaitInvocations(v1+" hold suspended", v1+" greet running", v1+" nap suspended", v2+" greet scheduled")

	w.Contains(u.run(0, "cancel", "rsd/greeter", "--target", s.Handler+"/nap", "-y"), "1 invocation asked to cancel")
	u.awaitInvocations(v1+" hold suspended", v1+" greet running", v2+" greet scheduled")
	w.Contains(u.run(0, "move", "rsd/greeter", "--version", v1, "-y"), "Leaving out 1, because they are not pinned", "1 invocation moved")
	w.Contains(u.run(0, "kill", "rsd/greeter", "--id", unpinned, "-y"), "1 invocation killed")
	s.AwaitPods(v1, 0)
	w.Contains(u.run(2, "move", "rsd/greeter", "--all", "--to", v1), "no pod would run")

	// One that runs must be paused for a move, and one that is paused is resumed.
	s.Change(`spec: {restate: {drainDelaySeconds: 3600}}`)
	v3 := s.RollOut("greeter:3")
	for _, to := range []string{v3, v2, v3} {
		w.Contains(u.run(0, "move", "rsd/greeter", "--id", held, "--to", to, "-y"), "1 invocation moved")
		u.awaitInvocations(to+" hold running", v3+" greet scheduled")
	}
	w.Equal("whether the operator was asked to scan", s.Get().Annotations[meta.RequestedAtAnnotation] != "", true)
	s.Admin(http.MethodPatch, "/invocations/"+held+"/pause", "", nil)
	u.awaitInvocations(v3+" hold paused", v3+" greet scheduled")
	w.Contains(u.run(0, "resume", "rsd/greeter", "--all", "-y"), "Leaving out 1", "1 invocation resumed")
	result, err := s.Restate.Release(t.Context(), s.Handler, held)
	w.Must(err)
	w.Equal("the moved invocation", result, "began on v1, ended on v3")
	u.run(0, "cancel", "rsd/greeter", "--state", "scheduled", "-y")
	u.awaitInvocations()
}

func TestALargeBacklogIsListedWholeAndWithItsErrors(t *testing.T) {
	w := world(t)
	u := newOnCall(w, Shared)
	s, _ := w.Deploy()
	const delayed = admin.PageSize + 1
	var senders sync.WaitGroup
	for range 7 {
		senders.Go(func() {
			for range delayed / 7 {
				if err := bed.FetchJSON(t.Context(), http.MethodPost, s.Restate.Ingress()+"/"+s.Handler+"/greet/send?delay=1h", "", new(struct{})); err != nil {
					t.Error(err)
				}
			}
		})
	}
	senders.Wait()
	failing := send(s, "work", `"http://127.0.0.1:1"`)
	showsError := func() error {
		listed := u.run(0, "invocations", "rsd/greeter", "--id", failing)
		return Differ("whether this has the error: "+listed, strings.Contains(listed, "connection refused"), true)
	}
	w.Eventually(showsError)
	s.Admin(http.MethodPatch, "/invocations/"+failing+"/pause", "", nil)
	w.AwaitRows(Shared, "SELECT status FROM sys_invocation WHERE id = '"+failing+"'", map[string]string{"status": "paused"})
	w.Must(showsError())

	w.Contains(u.run(0, "kill", "rsd/greeter", "--all", "-y"), fmt.Sprintf("%d scheduled", delayed), fmt.Sprintf("%d invocations killed", delayed+1))
	u.awaitInvocations()
}

func TestARestateOutsideTheClusterTakesItsAddressAndTokenFromTheUser(t *testing.T) {
	w := world(t)
	u := newOnCall(w, Shared)
	s, _ := w.Deploy(fmt.Sprintf(`spec: {restate: {register: {cluster: null, url: "%s"}}, template: {metadata: {labels: {allow.restate.dev/restate: "true"}}}}`,
		"http://"+strings.TrimSpace(w.Kubectl("", "get", "service/restate", "-n", "restate", "-o", "jsonpath={.spec.clusterIP}"))+":9070"))
	held := s.Hold()
	target, err := url.Parse(Shared.Admin())
	w.Must(err)
	guarded := w.Serve(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer secret" {
			reply.WriteHeader(http.StatusUnauthorized)
			return
		}
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(reply, r)
	}))

	w.Contains(u.run(2, "invocations", "rsd/greeter"), "no port-forward leads to", "--admin-url")
	w.Contains(u.run(2, "invocations", "rsd/greeter", "--admin-url", guarded.URL), "401")
	w.Contains(u.run(0, "invocations", "rsd/greeter", "--admin-url", guarded.URL, "--admin-token", "secret"), held)
	command := Bed.Command(t.Context(), "kubectl", "restate", "-n", w.Name, "invocations", "rsd/greeter")
	command.Env, command.Stderr = append(command.Env, "RESTATE_ADMIN_URL="+guarded.URL, "RESTATE_AUTH_TOKEN=secret\n"), os.Stderr
	listed, err := command.Output()
	w.Must(err)
	w.Contains(string(listed), held)
	s.Release(held, "v1")
}

func TestAnAbortHoldsThroughASyncUntilTheNextCommit(t *testing.T) {
	w := world(t)
	u, s := newOnCall(w, Shared), w.Service("greeter")
	commit := func(patches ...string) {
		w.Kubectl(w.YAML(s.Manifest(patches...)), "apply", "--server-side", "--force-conflicts", "--field-manager=kustomize-controller", "-f", "-")
	}
	commit()
	v1 := s.AwaitReady()
	w.Contains(u.run(2, "abort", "rsd/greeter"), "no version is left")
	commit(s.Image("greeter:2"))
	v2 := s.AwaitReady()
	s.AwaitPods(v1, 0)
	held := s.Hold()

	w.Contains(u.run(2, "abort", "rsd/greeter", "--version", v1), "the spec's version is "+v2)
	w.Contains(u.run(0, "abort", "rsd/greeter", "--version", s.Get().Status.DeploymentID), "Restate routes to "+v1)
	s.Greet("v1")
	commit(s.Image("greeter:2"), `spec: {replicas: 2}`)
	s.AwaitPods(v1, 2)
	w.Contains(s.Await(Failed, meta.Aborted), v2+" was aborted")
	w.Contains(u.run(2, "abort", "rsd/greeter"), "rolled back already")
	w.Contains(u.run(2, "promote", "rsd/greeter"), "retry first")
	w.Contains(squeeze(u.run(0, "history", "rsd/greeter")), "greeter:2 Aborted, back to "+v1, "greeter:1 Serves since")
	s.Release(held, "v2")

	// The annotation is still there, and must not abort the version again when a later commit brings it back.
	commit()
	w.Equal("the version after a revert", s.AwaitReady(), v1)
	commit(s.Image("greeter:2"))
	w.Equal("the version that is committed again", s.AwaitReady(), v2)
	commit()
	s.AwaitReady()
	w.Contains(u.run(2, "abort", "rsd/greeter"), "routes to the newer "+v2, "Add --yes")
	commit(s.Image("greeter:2"))
	s.AwaitReady()

	const analysed = `spec: {rollout: {analysis: {window: 1h}}}`
	commit(s.Image("greeter:3"), analysed)
	s.Await(InProgress, meta.Analyzing)
	w.Contains(u.run(0, "abort", "rsd/greeter"), "Restate routes to "+v2)
	u.run(0, "retry", "rsd/greeter")
	s.Await(InProgress, meta.Analyzing)
	w.Contains(u.run(0, "promote", "rsd/greeter"), "is promoted")
	commit(s.Image("greeter:3"), analysed)
	v3 := s.AwaitReady()
	s.AwaitEvent(meta.AnalysisSkipped, v3)
	w.Contains(u.run(0, "history", "rsd/greeter"), "Analysis: Promoted")

	w.Kubectl("", "annotate", "--overwrite", "rsd/greeter", meta.AbortAnnotation+"="+v1)
	s.AwaitEvent(meta.RequestRefused, v1+" is not aborted")
	s.Greet("v3")

	commit(s.Image("missing"))
	s.Await(InProgress, meta.ReplicaSetPodNotReady)
	w.Contains(u.run(0, "abort", "rsd/greeter"), "Restate routes to "+v3)
}

func TestARestartReplacesPodsAFewAtATimeWhileTheirLogsAreFollowed(t *testing.T) {
	w := world(t)
	u := newOnCall(w, Shared)
	s, v1 := w.Deploy(`spec: {replicas: 3}`)
	old, held := s.Pods(v1), s.Hold()
	w.Equal("the pods in the log", strings.Count(u.run(0, "logs", "rsd/greeter"), "This is greeter v1"), 3)
	w.Contains(u.run(2, "logs", "rsd/greeter", "--gate", "smoke"), "no Job")
	followed := u.start("logs", "rsd/greeter", "-f")
	awaitStarts := func(count int) {
		for count > 0 && followed.Scan() {
			count -= strings.Count(followed.Text(), "This is greeter v1")
		}
		w.Equal("the starts that the log lacks", count, 0)
	}
	awaitStarts(3)

	w.Kubectl("", "create", "poddisruptionbudget", "all", "--selector=app=greeter", "--min-available=3")
	w.Contains(u.run(1, "restart", "rsd/greeter", "--timeout=1s"), "0 of 3", "PodDisruptionBudget")
	w.Kubectl("", "delete", "poddisruptionbudget", "all")
	w.Contains(u.run(2, "restart", "rsd/greeter", "--max-unavailable=0"), "above 0")
	w.Contains(u.run(0, "restart", "rsd/greeter"), "1 of 3 pods are evicted", "2 of 3", v1+" is restarted")
	w.Eventually(func() error {
		return Differ("whether an old pod is left", slices.ContainsFunc(s.Pods(v1), func(pod string) bool { return slices.Contains(old, pod) }), false)
	})
	awaitStarts(3)
	w.Equal("the versions", len(s.Get().Status.Versions), 1)

	s.Change(`spec: {restate: {deletePolicy: background}}`)
	s.Delete(s.Ref(), metav1.DeletePropagationBackground)
	s.AwaitGone()
	w.Contains(u.run(0, "logs", "rsd/greeter"), "This is greeter v1")
	w.Contains(u.run(0, "invocations", "rsd/greeter"), held)
	w.Contains(u.run(2, "logs", "rsd/none"), "not found")
	s.Release(held, "v1")
}

func TestAClusterIsLookedIntoAndRolled(t *testing.T) {
	c := world(t).Cluster()
	_, private, err := ed25519.GenerateKey(nil)
	c.Must(err)
	encoded, err := x509.MarshalPKCS8PrivateKey(private)
	c.Must(err)
	c.Kubectl("", "create", "secret", "generic", "signing", "--from-literal=key="+string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded})))
	c.Create(`spec: {security: {requestSigningPrivateKey: {version: v1, secret: {secretName: signing, key: key}}}}`)
	c.AwaitReady()
	u := newOnCall(c.World, c.Restate)

	c.Contains(u.run(0, "logs", "rsc/"+c.Name, "--node", "0"), "[restate-0]", strings.TrimSpace(u.run(0, "signing-key", c.Name)))
	c.Contains(u.run(2, "signing-key", string(Shared)), "does not sign")
	c.Contains(u.run(2, "signing-key", "rce/none"), "not found")
	c.Contains(u.run(0, "ctl", c.Name, "--", "nodes", "list"), "restate-0")
	c.Contains(u.run(2, "ctl", c.Name, "--", "; echo"), "unrecognized subcommand '; echo'")
	c.Contains(u.run(2, "ctl", "--", "status"), "name one", c.Name)
	c.Contains(u.run(2, "ctl", string(Shared), "--", "status"), "forbidden")

	printed := u.start("ui", "rsc/"+c.Name, "--open=false")
	printed.Scan()
	_, page, err := bed.Fetch(t.Context(), http.MethodGet, printed.Text(), "")
	c.Must(err)
	c.Contains(page, "<html")

	pods := c.Pods()
	u.run(0, "restart", "rsc/"+c.Name)
	c.Equal("whether the node is a new pod", slices.Equal(c.Pods(), pods), false)
	c.AwaitReady()
}
