//go:build linux

package platforms

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// serveOutside runs a server at an address that belongs to no pod, so that NetworkPolicies decide who reaches it.
// The address exists only within the bed's own network namespace.
func serveOutside(w *World, address string, handler http.HandlerFunc) {
	w.Helper()
	w.Must(Bed.AddOutsideAddress(w.Context(), address))
	listener, err := net.Listen("tcp", address+":80")
	w.Must(err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	w.Cleanup(server.Close)
}

func TestSnapshotsWorkWithAPodIdentityThatWasBoundElsewhere(t *testing.T) {
	c := world(t).Cluster()
	const agent = "169.254.170.23"
	serveOutside(c.World, agent, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"AccessKeyId": %q, "SecretAccessKey": %q, "Token": "", "Expiration": %q}`,
			StoreUser, StorePassword, time.Now().Add(time.Hour).UTC().Format(time.RFC3339))
	})
	admitPods(c.World, func(pod *corev1.Pod) error {
		setVariables(pod, map[string]string{
			"AWS_CONTAINER_CREDENTIALS_FULL_URI": "http://" + agent + "/v1/credentials", "AWS_EC2_METADATA_DISABLED": "true",
		})
		return nil
	})
	c.Create(c.StartSnapshotStore(), `spec: {cluster: {snapshots: {credentialsSecret: null}}}`)
	// A partition opens only once it has read the store.
	c.AwaitReady()
	c.Equal("the partitions", c.Get().Status.Partitions, &v1.PartitionsStatus{Total: 2, Available: 2})
}

// azure stands in for Microsoft Entra ID and for a blob container.
type azure struct {
	mu       sync.Mutex
	hasRole  bool
	requests []string
}

func (a *azure) serve(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if r.URL.Path == "/tenant/oauth2/v2.0/token" {
		isSigned := strings.Count(r.FormValue("client_assertion"), ".") == 2 && r.FormValue("grant_type") == "client_credentials"
		if isSigned && r.FormValue("client_id") == AzureClientID && r.FormValue("scope") == "https://storage.azure.com/.default" {
			fmt.Fprint(w, `{"token_type":"Bearer","access_token":"the-token"}`)
		}
		return
	}
	if !a.hasRole || r.Header.Get("Authorization") != "Bearer the-token" || r.Header.Get("X-Ms-Version") == "" {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	path, _, _ := strings.Cut(r.URL.Path, "-canary-")
	a.requests = append(a.requests, strings.TrimSpace(r.Method+" "+path+" "+r.URL.Query().Get("prefix")))
	w.WriteHeader(map[string]int{http.MethodGet: http.StatusOK, http.MethodPut: http.StatusCreated, http.MethodDelete: http.StatusAccepted}[r.Method])
}

// The namespace is governed, so the canary's Job also meets the webhook, the quota and the default-deny policy.
func TestPodsWaitForTheirAzureIdentity(t *testing.T) {
	c := world(t).Cluster()
	c.Govern()
	Bed.Push("curl", "alpine")
	// This address is reserved for documentation, and the cluster's policies count it as public.
	const address = "203.0.113.10"
	cloud := &azure{}
	serveOutside(c.World, address, cloud.serve)
	admitPods(c.World, func(pod *corev1.Pod) error {
		if pod.Labels[meta.NameLabel] != build.AzureCanaryName {
			// The nodes need not run.
			pod.Spec.NodeSelector = map[string]string{"bed": "none"}
		} else if pod.Labels["azure.workload.identity/use"] == "true" {
			setVariables(pod, map[string]string{
				"AZURE_CLIENT_ID":      Get[corev1.ServiceAccount](c.World, "restate").Annotations["azure.workload.identity/client-id"],
				"AZURE_AUTHORITY_HOST": "http://" + address + "/", "AZURE_TENANT_ID": "tenant",
				"AZURE_FEDERATED_TOKEN_FILE": "/var/run/secrets/kubernetes.io/serviceaccount/token",
				"CONTAINER_URL":              "http://" + address + "/snapshots", "TRY_FOR_SECONDS": "0",
			})
		}
		return nil
	})
	c.Create(c.FitsGovernance(), `spec: {security: {azureWorkloadIdentity: true}}`)
	c.Await(InProgress, meta.AzureIdentityNotReady)
	c.ActAsAzure()
	c.Await(InProgress, meta.AzureWorkloadIdentityCanaryPending)

	failed := Await(c.World, c.Name, func(r *v1.RestateCluster) bool {
		return conditions.GetReason(r, meta.ReadyCondition) == string(meta.AzureWorkloadIdentityCanaryFailed)
	})
	c.Contains(conditions.GetMessage(failed, meta.ReadyCondition), "Listing "+c.Name+"/", "gave 403")
	c.Equal("whether the nodes were made", Exists[appsv1.StatefulSet](c.World, "restate"), false)

	cloud.mu.Lock()
	cloud.hasRole = true
	cloud.mu.Unlock()
	template := Await[appsv1.StatefulSet](c.World, "restate", nil).Spec.Template
	c.Equal("the pods' label", template.Labels["azure.workload.identity/use"], "true")
	c.Equal("their client id", template.Annotations["restate.dev/azure-workload-identity-client-id"], AzureClientID)
	blob := "/snapshots/" + c.Name + "/.restate"
	cloud.mu.Lock()
	c.Equal("the calls to the storage", cloud.requests, []string{"GET /snapshots " + c.Name + "/", "PUT " + blob, "DELETE " + blob})
	cloud.mu.Unlock()
	canary := Get[batchv1.Job](c.World, build.AzureCanaryName).Spec.Template.Spec
	c.Equal("the image that the webhook has left", canary.Containers[0].Image, "mirror.example.com/curlimages/curl:8.11.1")

	c.Change(`spec: {security: {azureWorkloadIdentity: null}}`)
	AwaitGone[batchv1.Job](c.World, build.AzureCanaryName)
	for _, child := range c.AzureChildren() {
		c.Equal("whether the "+child.GetKind()+" is gone", c.Lacks(child), true)
	}
}
