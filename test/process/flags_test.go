//go:build linux

package process

import (
	"testing"

	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestOnlyAllowedAdminURLsAreCalled(t *testing.T) {
	w := world(t)
	w.StartOperator(bed.OperatorOptions{Env: []string{"ALLOWED_ADMIN_URLS=http://restate.*.svc.cluster.local:9070"}})
	proxy, s := w.Proxy(Shared), w.Service("greeter")
	s.Create(proxy.Use())
	w.Contains(s.Await(Failed, meta.AdminURLNotAllowed), "--allowed-admin-urls")
	w.Equal("calls", proxy.Count(Routing), 0)
	s.Change(`spec: {restate: {register: {url: %q}}}`, Shared.Admin())
	s.AwaitReady()
}

func TestAnOperatorStaysWithinItsNamespaces(t *testing.T) {
	inside, other, outside := world(t), world(t), world(t)
	ignored := outside.Service("greeter")
	ignored.Create()
	requests := inside.Requests()
	inside.StartOperator(bed.OperatorOptions{Args: []string{"--watch-namespaces", inside.Name + "," + other.Name}})
	for _, w := range []*World{inside, other} {
		s, v1 := w.Deploy()
		s.RollOut("greeter:2")
		s.AwaitPods(v1, 0)
	}
	inside.Equal("the ignored object's generation", ignored.Get().Status.ObservedGeneration, int64(-1))
	inside.Equal("requests about other namespaces", requests(func(r bed.Request) bool {
		return r.ObjectRef.Namespace == outside.Name || r.ObjectRef.Namespace == string(Shared) || (r.ObjectRef.Resource == "services" && r.ObjectRef.Namespace == "")
	}), []string{})
}

func TestTheFlagChangesTheDefaultDeletionPolicy(t *testing.T) {
	c := Bare(t).Cluster()
	c.StartOperator(bed.OperatorOptions{Args: []string{"--default-storage-deletion-policy=Delete"}})
	c.Create(Unscheduled, `spec: {security: {awsPodIdentityAssociationRoleArn: arn}}`)
	c.Contains(c.Await(Failed, meta.FeatureNotEnabled), "--aws-pod-identity-association-cluster")
	c.Change(`spec: {security: null}`)
	c.Await(InProgress, meta.StatefulSetPodNotReady)
	c.Equal("the condition", conditions.GetReason(c.Get(), meta.DataProtectedCondition), string(meta.DataDeleted))
	c.Prune()
	AwaitGone[corev1.Namespace](c.World, c.Name)
}

func TestKindsThatAreNotManagedAreNeverAskedFor(t *testing.T) {
	c := Bare(t).Cluster()
	requests := c.Requests()
	c.StartOperator(bed.OperatorOptions{Env: []string{"MANAGE_NETWORK_POLICIES=false", "MANAGE_SECRET_PROVIDER_CLASSES=false"}})
	c.Create(Unscheduled, `spec: {security: {requestSigningPrivateKey: {version: v1, secretProvider: {path: key}}}}`)
	c.Await(Failed, meta.SecretProviderClassesDisabled)
	c.Change(`spec: {security: {requestSigningPrivateKey: null, networkPeers: {admin: []}}}`)
	c.Await(Failed, meta.NetworkPoliciesDisabled)
	// The rest of the spec is applied all the same.
	Await[corev1.Pod](c.World, "restate-0", nil)
	c.Change(`spec: {security: {disableNetworkPolicies: true}}`)
	c.Await(InProgress, meta.StatefulSetPodNotReady)

	environment := c.Merge(c.ReadFile(bed.Path("docs", "examples", "cloud.yaml")),
		`{metadata: {name: `+c.Name+`}, spec: {tunnel: {remoteProxy: true, remoteProxyPeers: [{podSelector: {}}]}}}`)
	c.World.Create(environment)
	c.AwaitStatus(&v1beta1.RestateCloudEnvironment{ObjectMeta: metav1.ObjectMeta{Name: c.Name}}, Failed, meta.NetworkPoliciesDisabled)
	c.Delete(environment, metav1.DeletePropagationBackground)
	AwaitGone[v1beta1.RestateCloudEnvironment](c.World, c.Name)

	c.Equal("the requests about those kinds", requests(func(r bed.Request) bool {
		return r.ObjectRef.Resource == "networkpolicies" || r.ObjectRef.Resource == "secretproviderclasses"
	}), []string{})
}
