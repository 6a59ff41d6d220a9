//go:build linux

// Package harness holds what the tests on the bed share.
package harness

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/restate-gitops/restate-operator/test/bed"
)

// Timeout is how long anything may take on a busy machine. A test that passes never waits it out.
const Timeout = 90 * time.Second

// The bed of this test binary, and the operator that runs in it.
var (
	Bed      *bed.Bed
	Operator *bed.Operator

	names atomic.Int32
	long  = flag.Bool("long", false, "also run the long tests")
)

// Main runs a package's tests on a bed with the given CRDs, after setUp.
func Main(m *testing.M, crds []string, setUp func(context.Context) error) {
	bed.Main(func() int {
		ctx := context.Background()
		var err error
		if Bed, err = bed.Start(ctx, crds...); err == nil {
			err = setUp(ctx)
		}
		if err != nil {
			log.Print(err)
			return 1
		}
		return m.Run()
	}, "./hack/dist", "./docs/examples/cachefleet/...", "./docs/examples/hello/hello-go")
}

// IsLong reports whether -long is given.
func IsLong() bool { return *long }

// OnlyLong skips a test unless -long is given.
func OnlyLong(t *testing.T) {
	t.Helper()
	if !*long {
		t.Skip("make test-long runs it")
	}
}

// World is one test's part of the bed.
type World struct {
	*testing.T
	// Name is unique to the test, and names its namespace.
	Name string
}

// New gives a test a namespace, which is deleted afterwards without waiting.
func New(t *testing.T) *World {
	t.Helper()
	w := Bare(t)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.Name}}
	w.Create(namespace)
	t.Cleanup(func() { w.Must(client.IgnoreNotFound(Bed.Client.Delete(context.Background(), namespace))) })
	return w
}

// Bare is New without the namespace.
func Bare(t *testing.T) *World {
	t.Helper()
	w := &World{T: t, Name: fmt.Sprintf("t%03d", names.Add(1))}
	t.Cleanup(func() {
		if !t.Failed() || Operator == nil {
			return
		}
		for line := range strings.Lines(Operator.Log()) {
			if strings.Contains(line, w.Name) || strings.Contains(line, `"ERROR"`) {
				t.Log(strings.TrimSpace(line))
			}
		}
	})
	return w
}

// Must fails the test on an error.
func (w *World) Must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// Equal fails the test on a difference. Nil and empty collections are equal.
func (w *World) Equal(what string, got, want any) {
	w.Helper()
	w.Must(Differ(what, got, want))
}

// Differ is Equal for use in Eventually.
func Differ(what string, got, want any) error {
	if difference := cmp.Diff(want, got, cmpopts.EquateEmpty()); difference != "" {
		return fmt.Errorf("%s (-want +got):\n%s", what, difference)
	}
	return nil
}

// Contains fails the test unless text has all the parts.
func (w *World) Contains(text string, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.Fatalf("%q is missing from: %s", part, text)
		}
	}
}

// Eventually waits until check returns nil.
func (w *World) Eventually(check func() error) {
	w.Helper()
	w.Must(bed.Await(w.Context(), Timeout, check))
}

// Create creates an object, in the test's namespace if it is namespaced and names none.
func (w *World) Create(object client.Object) {
	w.Helper()
	if namespaced, _ := Bed.Client.IsObjectNamespaced(object); namespaced && object.GetNamespace() == "" {
		object.SetNamespace(w.Name)
	}
	w.Must(Bed.Client.Create(w.Context(), object))
}

// Patch sends a merge patch.
func (w *World) Patch(object client.Object, format string, args ...any) {
	w.Helper()
	w.Must(Bed.Client.Patch(w.Context(), object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...)), client.FieldOwner("test")))
}

// Delete deletes an object.
func (w *World) Delete(object client.Object, propagation metav1.DeletionPropagation) {
	w.Helper()
	w.Must(Bed.Client.Delete(w.Context(), object, client.PropagationPolicy(propagation)))
}

// Kubectl runs kubectl in the test's namespace.
func (w *World) Kubectl(stdin string, args ...string) string {
	w.Helper()
	output, err := Bed.Kubectl(w.Context(), stdin, append([]string{"-n", w.Name}, args...)...)
	w.Must(err)
	return output
}

// Object is a pointer to a typed Kubernetes object.
type Object[T any] interface {
	*T
	client.Object
}

// Try reads an object from the test's namespace, or the one before a slash in name.
func Try[T any, P Object[T]](w *World, name string) (P, error) {
	key := client.ObjectKey{Namespace: w.Name, Name: name}
	if namespace, rest, found := strings.Cut(name, "/"); found {
		key = client.ObjectKey{Namespace: namespace, Name: rest}
	}
	object := P(new(T))
	return object, Bed.Client.Get(w.Context(), key, object)
}

// Get is Try for an object that must exist.
func Get[T any, P Object[T]](w *World, name string) P {
	w.Helper()
	object, err := Try[T, P](w, name)
	w.Must(err)
	return object
}

// Await waits until an object exists and satisfies holds, which may be nil.
func Await[T any, P Object[T]](w *World, name string, holds func(P) bool) P {
	w.Helper()
	var object P
	w.Eventually(func() (err error) {
		if object, err = Try[T, P](w, name); err == nil && holds != nil && !holds(object) {
			shown := object.DeepCopyObject().(P)
			shown.SetManagedFields(nil)
			text, _ := yaml.Marshal(shown)
			err = fmt.Errorf("%T %s is not as expected:\n%s", object, name, text)
		}
		return err
	})
	return object
}

// AwaitGone waits until an object does not exist.
func AwaitGone[T any, P Object[T]](w *World, name string) {
	w.Helper()
	w.Eventually(func() error {
		object, err := Try[T, P](w, name)
		if apierrors.IsNotFound(err) {
			return nil
		}
		return errors.Join(err, fmt.Errorf("%T %s is still there: %+v", object, name, object))
	})
}

// Exists reports whether an object exists and is not being deleted.
func Exists[T any, P Object[T]](w *World, name string) bool {
	w.Helper()
	object, err := Try[T, P](w, name)
	w.Must(client.IgnoreNotFound(err))
	return err == nil && object.GetDeletionTimestamp() == nil
}

// PodUIDs returns the pods in the test's namespace that have the labels and are not being deleted.
func (w *World) PodUIDs(labels map[string]string) []string {
	w.Helper()
	var pods corev1.PodList
	w.Must(Bed.Client.List(w.Context(), &pods, client.InNamespace(w.Name), client.MatchingLabels(labels)))
	var uids []string
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp == nil {
			uids = append(uids, string(pod.UID))
		}
	}
	return uids
}

// Kill kills the containers of a namespace's pods that have the labels.
func (w *World) Kill(namespace string, labels map[string]string) {
	w.Helper()
	var pods corev1.PodList
	w.Must(Bed.Client.List(w.Context(), &pods, client.InNamespace(namespace), client.MatchingLabels(labels)))
	w.Equal("whether there is a pod to kill", len(pods.Items) > 0, true)
	for _, pod := range pods.Items {
		w.Must(Bed.Kill(&pod))
	}
}

// Serve runs a server at an address that pods can reach, until the test ends.
func (w *World) Serve(handler http.Handler) *httptest.Server {
	w.Helper()
	listener, err := net.Listen("tcp", bed.NodeAddress+":0")
	w.Must(err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	w.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server
}

// Reference returns the path of a file among the Rust operator's manifests and states, which are
// not part of this repository. Without them the test is skipped.
func Reference(t *testing.T, parts ...string) string {
	t.Helper()
	folder := os.Getenv("UPSTREAM_REFERENCE")
	if folder == "" {
		t.Skip("UPSTREAM_REFERENCE does not name a folder of the Rust operator's manifests and states")
	}
	return filepath.Join(append([]string{folder}, parts...)...)
}
