//go:build linux

package harness

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/bed"
)

// Shared is the cluster that tests use unless they need their own.
const Shared = bed.Restate("restate")

// Service is a RestateDeployment of the example service.
type Service struct {
	*World
	Object string
	// Handler is the service's name in Restate, which no other test uses.
	Handler string
	Restate bed.Restate
}

// Service describes a RestateDeployment without creating it.
func (w *World) Service(name string) *Service {
	return &Service{World: w, Object: name, Handler: strings.ToUpper(w.Name) + strings.ReplaceAll(name, "-", ""), Restate: Shared}
}

// Deploy creates the RestateDeployment greeter at version 1, and waits until it is ready.
func (w *World) Deploy(patches ...string) (s *Service, v1 string) {
	w.Helper()
	s = w.Service("greeter")
	s.Create(patches...)
	return s, s.AwaitReady()
}

// Manifest returns the RestateDeployment at version 1, under merge patches in YAML.
func (s *Service) Manifest(patches ...string) *unstructured.Unstructured {
	s.Helper()
	base := fmt.Sprintf(`
apiVersion: restate.dev/v1beta1
kind: RestateDeployment
metadata: {name: %s, namespace: %s}
spec:
  restate: {register: {cluster: %s}, drainDelaySeconds: 0}
  selector: {matchLabels: {app: %[1]s}}
  template: {metadata: {labels: {app: %[1]s}}}`, s.Object, s.Name, s.Restate)
	return s.Merge(append([]string{base, s.Image("greeter:1")}, patches...)...)
}

// Merge applies merge patches in YAML to the first document.
func (w *World) Merge(documents ...string) *unstructured.Unstructured {
	w.Helper()
	merged := []byte("{}")
	for _, document := range documents {
		patch, err := yaml.YAMLToJSON([]byte(document))
		w.Must(err)
		merged, err = jsonpatch.MergePatch(merged, patch)
		w.Must(err)
	}
	object := &unstructured.Unstructured{}
	w.Must(object.UnmarshalJSON(merged))
	return object
}

// Create creates the RestateDeployment.
func (s *Service) Create(patches ...string) {
	s.Helper()
	s.World.Create(s.Manifest(patches...))
}

// Image returns the patch that sets the image. Each of env is NAME=value, and can replace SERVICES.
func (s *Service) Image(image string, env ...string) string {
	if !slices.ContainsFunc(env, func(entry string) bool { return strings.HasPrefix(entry, "SERVICES=") }) {
		env = append(env, "SERVICES="+s.Handler)
	}
	var entries []string
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		entries = append(entries, fmt.Sprintf("{name: %s, value: %q}", name, value))
	}
	return fmt.Sprintf(`spec: {template: {spec: {containers: [{name: app, image: %q, env: [%s],
  ports: [{name: h2c, containerPort: 9080}], readinessProbe: {tcpSocket: {port: 9080}}}]}}}`, image, strings.Join(entries, ", "))
}

// Ref names the RestateDeployment.
func (s *Service) Ref() *v1beta1.RestateDeployment {
	return &v1beta1.RestateDeployment{ObjectMeta: metav1.ObjectMeta{Namespace: s.Name, Name: s.Object}}
}

// Get reads the RestateDeployment.
func (s *Service) Get() *v1beta1.RestateDeployment {
	s.Helper()
	return Get[v1beta1.RestateDeployment](s.World, s.Object)
}

// Change sends a merge patch in YAML.
func (s *Service) Change(format string, args ...any) {
	s.Helper()
	s.PatchYAML(s.Ref(), fmt.Sprintf(format, args...))
}

// PatchYAML sends a merge patch in YAML.
func (w *World) PatchYAML(object client.Object, text string) {
	w.Helper()
	patch, err := yaml.YAMLToJSON([]byte(text))
	w.Must(err)
	w.Patch(object, "%s", patch)
}

// RollOut changes the image, waits until Restate routes to it, and returns the version's name.
func (s *Service) RollOut(image string, env ...string) string {
	s.Helper()
	s.Change("%s", s.Image(image, env...))
	return s.AwaitReady()
}

// AwaitReady waits until the deployment is ready, and returns its latest version.
func (s *Service) AwaitReady() string {
	s.Helper()
	message := s.Await(Current, meta.Deployed)
	return message[strings.LastIndex(message, " ")+1:]
}

// Await is AwaitStatus for the RestateDeployment.
func (s *Service) Await(verdict status.Status, reason meta.Reason) string {
	s.Helper()
	return s.AwaitStatus(s.Ref(), verdict, reason)
}

// AwaitVersion waits until status shows a version in a state, held by something.
func (s *Service) AwaitVersion(name string, state v1beta1.VersionState, heldBy meta.Reason) (listed v1beta1.VersionStatus) {
	s.Helper()
	Await(s.World, s.Object, func(d *v1beta1.RestateDeployment) bool {
		return slices.ContainsFunc(d.Status.Versions, func(v v1beta1.VersionStatus) bool {
			listed = v
			return v.Name == name && v.State == state && v.HeldBy == heldBy
		})
	})
	return listed
}

// AwaitGone waits until the RestateDeployment does not exist.
func (s *Service) AwaitGone() {
	s.Helper()
	AwaitGone[v1beta1.RestateDeployment](s.World, s.Object)
}

// ReplicaSet reads a version's ReplicaSet.
func (s *Service) ReplicaSet(version string) *appsv1.ReplicaSet {
	s.Helper()
	return Get[appsv1.ReplicaSet](s.World, version)
}

// AwaitPods waits until a version asks for, and has, a number of ready pods.
func (s *Service) AwaitPods(version string, count int32) {
	s.Helper()
	Await(s.World, version, func(r *appsv1.ReplicaSet) bool {
		return *r.Spec.Replicas == count && r.Status.Replicas == count && r.Status.ReadyReplicas == count
	})
}

// Pods returns the UIDs of a version's pods.
func (s *Service) Pods(version string) []string {
	s.Helper()
	return s.PodUIDs(map[string]string{meta.PodTemplateHashLabel: strings.TrimPrefix(version, s.Object+"-")})
}

// Greet fails the test unless a call is answered by a version.
func (s *Service) Greet(want string) {
	s.Helper()
	answer, err := s.Restate.Call(s.Context(), s.Handler+"/greet", "")
	s.Must(err)
	s.Equal("the version that answers", answer, want)
}

// Hold pins an invocation to the latest version.
func (s *Service) Hold() string {
	s.Helper()
	invocation, err := s.Restate.Hold(s.Context(), s.Handler)
	s.Must(err)
	return invocation
}

// Release fails the test unless a held invocation begins and ends on a version.
func (s *Service) Release(invocation, version string) {
	s.Helper()
	result, err := s.Restate.Release(s.Context(), s.Handler, invocation)
	s.Must(err)
	s.Equal("the invocation", result, "began on "+version+", ended on "+version)
}

// Registered returns the versions that Restate knows, in order.
func (s *Service) Registered() []string {
	s.Helper()
	urls, err := s.Restate.Deployments(s.Context())
	s.Must(err)
	var versions []string
	for _, url := range urls {
		if host, _, ours := strings.Cut(url, "."+s.Name+".svc"); ours && strings.HasPrefix(path.Base(host), s.Object+"-") {
			versions = append(versions, path.Base(host))
		}
	}
	slices.Sort(versions)
	return versions
}

// ExpectRegistered fails the test unless Restate knows just these versions.
func (s *Service) ExpectRegistered(versions ...string) {
	s.Helper()
	s.Equal("the registered versions", s.Registered(), slices.Sorted(slices.Values(versions)))
}

// Admin calls Restate's admin API as a person would. into may be nil.
func (s *Service) Admin(method, route, body string, into any) {
	s.Helper()
	s.Must(bed.FetchJSON(s.Context(), method, s.Restate.Admin()+route, body, into))
}

// IsPublic reports whether Restate's ingress accepts calls to the service.
func (s *Service) IsPublic() bool {
	s.Helper()
	var settings struct{ Public bool }
	s.Admin(http.MethodGet, "/services/"+s.Handler, "", &settings)
	return settings.Public
}
