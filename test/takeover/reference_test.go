//go:build linux

package takeover

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/runtime/conditions"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// These tests read the Rust operator's CRDs, manifests that people wrote for it, and objects that it left.

var referenceFlags = bed.OperatorOptions{Args: []string{"--operator-label-name=app.kubernetes.io/name", "--operator-label-value=restate-operator"}}

func referenceFiles(t *testing.T, parts ...string) []string {
	t.Helper()
	paths, err := filepath.Glob(Reference(t, append(parts, "*.yaml")...))
	if err != nil || len(paths) == 0 {
		t.Fatal("there are no files in", parts, err)
	}
	return paths
}

func fieldsOf(schema map[string]any, path string) []string {
	fields := []string{fmt.Sprint(path, " ", schema["type"])}
	if items, ok := schema["items"].(map[string]any); ok {
		fields = append(fields, fieldsOf(items, path+"[]")...)
	}
	properties, _ := schema["properties"].(map[string]any)
	for name, field := range properties {
		// Ours keep whatever is in an object's metadata, without listing it.
		if name != "metadata" || path == ".spec.template" {
			fields = append(fields, fieldsOf(field.(map[string]any), path+"."+name)...)
		}
	}
	return fields
}

func TestEveryFieldOfTheReferenceCRDsExists(t *testing.T) {
	w := Bare(t)
	fields := func(path string) []string {
		versions, _, _ := unstructured.NestedSlice(w.Objects(w.ReadFile(path))[0].Object, "spec", "versions")
		schema, _, _ := unstructured.NestedMap(versions[0].(map[string]any), "schema", "openAPIV3Schema")
		return fieldsOf(schema, "")
	}
	for _, path := range referenceFiles(t, "upstream-crds") {
		ours := fields(bed.Path("crd", filepath.Base(path)))
		w.Equal("fields that we lack", slices.DeleteFunc(fields(path), func(field string) bool { return slices.Contains(ours, field) }), []string{})
	}
}

func TestEveryReferenceManifestIsAcceptedAndEachClusterRunsOrSaysWhy(t *testing.T) {
	paths, w := referenceFiles(t, "corpus", "manifests"), New(t)
	w.StartOperator(bed.OperatorOptions{})
	for _, path := range paths {
		for _, object := range w.Objects(w.ReadFile(path)) {
			object.SetNamespace(w.Name)
			w.Must(Bed.Client.Create(t.Context(), object.DeepCopy(), client.DryRunAll, client.FieldValidation("Strict")))
			if object.GetKind() != v1.ClusterKind {
				continue
			}
			c := Bare(t).Cluster()
			object.SetName(c.Name)
			w.Must(unstructured.SetNestedField(object.Object, "none", "spec", "compute", "nodeSelector", "bed"))
			c.World.Create(object)
			if strings.Contains(path, "without-server-opt-out") {
				w.Contains(c.Await(Failed, meta.InvalidSpec), "auto-provision = false")
				continue
			}
			spec := Await(c.World, c.Name, func(r *v1.RestateCluster) bool { return conditions.IsReconciling(r) }).Spec
			container := Await[appsv1.StatefulSet](c.World, "restate", nil).Spec.Template.Spec.Containers[0]
			w.Equal("the image in "+path, container.Image, spec.Compute.Image)
			w.Equal("whether it has policies", Exists[networkingv1.NetworkPolicy](c.World, "deny-all"), !spec.Security.DisableNetworkPolicies)
		}
	}

	w.Kubectl("", "apply", "-f", Reference(t, "corpus", "manifests", "cluster-and-deployment-minimal.yaml"))
	s := &Service{World: w, Object: "greeter", Handler: "Greeter", Restate: "restate-test"}
	s.AwaitReady()
	s.Greet("v1")

	// The next test counts its operator's writes to Restate, so it must find no deletion left over.
	s.Change(`spec: {restate: {deletePolicy: abandon}}`)
	w.Delete(s.Ref(), metav1.DeletePropagationBackground)
	s.AwaitGone()
}

func TestEveryReferenceStateIsTakenOverWithNoChangeToAWorkload(t *testing.T) {
	paths := referenceFiles(t, "upstream-state")
	Bed.AddImage("billing", bed.Image{Program: bed.Program("greeter-v1"), Env: []string{"SERVICES=Billing", "PREFIX=/rpc"}})
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			w := &World{T: t, Name: metav1.NamespaceDefault}
			loaded := load(w, w.ReadFile(path))
			replicaSets := replicaSetsOfTheStates(w)

			expectQuietPlan(w, loaded)
			w.StartOperator(referenceFlags)
			for _, object := range loaded {
				if strings.HasPrefix(object.GetKind(), "Restate") {
					w.Eventually(func() error {
						ready := conditions.Get(conditions.UnstructuredGetter(w.Read(object.DeepCopy())), meta.ReadyCondition)
						return Differ("whether "+object.GetName()+" was seen", ready != nil && ready.ObservedGeneration > 0, true)
					})
				}
			}
			if filepath.Base(path) == "deployments.yaml" {
				s := &Service{World: w, Object: "greeter", Handler: "Greeter", Restate: Shared}
				w.Equal("the latest version", s.AwaitReady(), "greeter-9c84fb4786")
				s.AwaitVersion("greeter-6d57bf9f48", v1beta1.VersionDraining, meta.HeldByInvocations)
				s.AwaitVersion("greeter-468d754f97", v1beta1.VersionRetired, meta.HeldByHistory)
				w.Service("billing").AwaitVersion("billing-99f8f6dff5", v1beta1.VersionDraining, meta.HeldByDrainDelay)
				for _, write := range []string{Register, Deregister} {
					w.Equal(write, w.Metric("restate_operator_restate_calls_total", write), 0.0)
				}
			}

			for _, before := range loaded {
				after := w.Read(before.DeepCopy())
				what := before.GetKind() + " " + before.GetName()
				w.Equal("the spec of "+what, specBesideOurChanges(after), specBesideOurChanges(before))
				w.Equal("the id of "+what, after.GetAnnotations()[meta.DeploymentIDAnnotation], before.GetAnnotations()[meta.DeploymentIDAnnotation])
				if len(before.GetOwnerReferences()) > 0 {
					expectNoToolKeys(w, after)
				}
			}
			w.Equal("the ReplicaSets", replicaSetsOfTheStates(w), replicaSets)
		})
	}
}

// replicaSetsOfTheStates leaves out the other tests' namespaces, which may still be terminating.
func replicaSetsOfTheStates(w *World) string {
	w.Helper()
	return w.Kubectl("", "get", "replicasets", "-o", "name") +
		w.Kubectl("", "-n", bed.OperatorNamespace, "get", "replicasets", "-o", "name")
}

// load stores a file's objects, with the UIDs and deployment ids that the servers give out in place of the old ones.
func load(w *World, text string) (loaded []*unstructured.Unstructured) {
	w.Helper()
	// Restate must run before versions can be registered, and their ids be filled in.
	var servers, versions []int
	for i, object := range w.Objects(text) {
		if object.GetNamespace() == w.Name {
			versions = append(versions, i)
		} else {
			servers = append(servers, i)
		}
	}
	for at, i := range append(servers, versions...) {
		if at == len(servers) {
			text = register(w, text)
		}
		object := w.Objects(text)[i]
		oldUID, status := object.GetUID(), object.Object["status"]
		object.SetUID("")
		object.SetResourceVersion("")
		object.SetManagedFields(nil)
		unstructured.RemoveNestedField(object.Object, "spec", "clusterIPs")
		if address, _, _ := unstructured.NestedString(object.Object, "spec", "clusterIP"); address != corev1.ClusterIPNone {
			unstructured.RemoveNestedField(object.Object, "spec", "clusterIP")
		}
		w.Create(object)
		text = strings.ReplaceAll(text, string(oldUID), string(object.GetUID()))

		if fields, ok := status.(map[string]any); ok && strings.HasPrefix(object.GetKind(), "Restate") {
			if fields["observedGeneration"] != nil {
				fields["observedGeneration"] = int64(1)
			}
			object.Object["status"] = fields
			w.Must(Bed.Client.Status().Update(w.Context(), object))
		}
		if managed := w.Objects(text)[i].GetManagedFields(); len(managed) > 0 {
			saved, err := json.Marshal(managed)
			w.Must(err)
			w.Patch(object, `{"metadata":{"managedFields":%s}}`, saved)
		}
		if object.GetKind() == "Deployment" {
			// Its controller is to have made its ReplicaSet before those are listed.
			Await(w, object.GetNamespace()+"/"+object.GetName(), func(d *appsv1.Deployment) bool { return d.Status.Replicas > 0 })
		}
		loaded = append(loaded, object)
	}
	return loaded
}

// register replays a file's registrations on pods that stand in for the versions until those are loaded.
func register(w *World, text string) string {
	w.Helper()
	for _, line := range regexp.MustCompile(`# registered: (\S+) (http://(\w+)-(\w+)\S+) (\w+)`).FindAllStringSubmatch(text, -1) {
		oldID, uri, image, name, busy := line[1], line[2], line[3], line[3]+"-"+line[4], line[5] == "busy"
		w.Kubectl("", "run", name, "--image="+image, "--port=9080", "--expose", "--labels=run="+name+",allow.restate.dev/restate=true")
		var deployment struct{ ID string }
		w.Eventually(func() error {
			return bed.FetchJSON(w.Context(), http.MethodPost, Shared.Admin()+"/deployments", `{"uri":"`+uri+`"}`, &deployment)
		})
		if busy {
			_, err := Shared.Hold(w.Context(), "Greeter")
			w.Must(err)
		}
		w.Kubectl("", "delete", "pod,service", name)
		text = strings.ReplaceAll(text, oldID, deployment.ID)
	}
	return text
}

// specBesideOurChanges hides what a takeover changes, none of which is in a workload.
func specBesideOurChanges(object *unstructured.Unstructured) map[string]any {
	spec, _, _ := unstructured.NestedMap(object.Object, "spec")
	switch {
	case object.GetKind() == "Service":
		unstructured.RemoveNestedField(spec, "selector", meta.AllowLabelPrefix+string(Shared))
	case object.GetName() == "allow-egress-to-dns":
		delete(spec, "egress")
	case object.GetName() == "allow-metrics-access":
		// The node port admits the operator, and the Job that shrinks a cluster.
		for _, rule := range spec["ingress"].([]any) {
			if peers, limited := rule.(map[string]any)["from"].([]any); limited {
				rule.(map[string]any)["from"] = slices.DeleteFunc(peers, func(peer any) bool {
					return strings.Contains(fmt.Sprint(peer), "restate-ctl") || strings.Contains(fmt.Sprint(peer), meta.Operator)
				})
			}
		}
	}
	return spec
}
