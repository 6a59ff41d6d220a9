//go:build linux

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// environment creates a RestateCloudEnvironment that is named like the test, as is its Secret.
func environment(w *World, patches ...string) *v1beta1.RestateCloudEnvironment {
	w.Helper()
	w.Create(w.Merge(append([]string{fmt.Sprintf(`
apiVersion: restate.dev/v1beta1
kind: RestateCloudEnvironment
metadata: {name: %s}
spec: {environmentId: env_abc, region: test, signingPublicKey: publickeyv1_key, authentication: {secret: {name: %[1]s, key: token}}}`,
		w.Name)}, patches...)...))
	return &v1beta1.RestateCloudEnvironment{ObjectMeta: metav1.ObjectMeta{Name: w.Name}}
}

func tokenSecret(w *World, token string) *corev1.Secret {
	w.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: bed.OperatorNamespace, Name: w.Name}, StringData: map[string]string{"token": token}}
	w.Create(secret)
	return secret
}

// It does not run in parallel, because the stand-in for Restate Cloud has fixed ports.
func TestAnEnvironmentSaysWhoMayRegister(t *testing.T) {
	w := New(t)
	startCloud(w, Shared, w.Name).token.Store("token")
	tokenSecret(w, "token")
	environment(w, `spec: {tunnel: {replicas: 0}, namespaceSelector: {matchLabels: {restate: cloud}}}`)
	s := w.Service("greeter")
	s.Create(fmt.Sprintf(`spec: {restate: {register: {cluster: null, cloud: %s}}}`, w.Name))
	s.Contains(s.Await(Failed, meta.NamespaceNotAllowed), "RestateCloudEnvironment "+w.Name, "restate=cloud")
	s.ExpectRegistered()
}

func TestDeploymentsRunOnRestateCloud(t *testing.T) {
	w := world(t)
	// Its Restate trusts the stand-in only if the two certificates, of which the first lacks its newline, are joined well.
	c := New(t).Cluster()
	certificates, err := os.ReadFile(cloudCAFile())
	w.Must(err)
	other, _, err := cert.GenerateSelfSignedCertKey("other", nil, nil)
	w.Must(err)
	authority := certificates[bytes.LastIndex(certificates, []byte("-----BEGIN")):]
	c.World.Create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "ca"}, Data: map[string][]byte{"a": bytes.TrimSpace(other), "b": authority}})
	c.Create(`spec: {security: {trustedCaCerts: [{secretName: ca, key: a}, {secretName: ca, key: b}]}}`)
	cloud := startCloud(w, c.Restate, w.Name)
	cloud.token.Store("first-token")
	inCloud := fmt.Sprintf(`spec: {restate: {register: {cluster: null, cloud: %s}}}`, w.Name)
	external, inProcess := w.Service("external"), w.Service("in-process")
	external.Restate, inProcess.Restate = c.Restate, c.Restate

	external.Create(inCloud, external.Image("greeter:1", "PREFIX=/rpc"), `spec: {restate: {servicePath: /rpc}}`)
	external.Await(InProgress, meta.CloudEnvironmentNotFound)
	env := environment(w)
	w.AwaitStatus(env, InProgress, meta.SecretNotFound)
	external.Await(InProgress, meta.SecretNotFound)
	secret := tokenSecret(w, " first-token\n")
	w.AwaitStatus(env, Current, meta.Reconciled)
	c.AwaitReady()
	v1, invocation := external.AwaitReady(), external.Hold()
	w.Equal("the registered URL", Get[v1alpha1.RestateVersion](w, v1).Spec.Registrations[0].URL,
		fmt.Sprintf("https://tunnel.test.restate.cloud:9080/abc/%s/http/%s.%s.svc.cluster.local/9080/rpc", env.UID, v1, w.Name))
	w.Contains(w.Kubectl("", "get", "rce", w.Name), "env_abc", "True")

	inProcess.Create(inCloud, `spec: {restate: {tunnelMode: in-process}}`)
	own := inProcess.AwaitReady()
	inProcess.Greet("v1")
	w.Equal("whether the pods' own tunnel was called", cloud.called(own), true)
	w.Equal("the pods' variables", inProcess.ReplicaSet(own).Spec.Template.Spec.Containers[0].Env[1:], []corev1.EnvVar{
		{Name: "RESTATE_INPROC_TUNNEL_NAME", Value: own},
		{Name: "RESTATE_INPROC_ENVIRONMENT_ID", Value: "env_abc"},
		{Name: "RESTATE_INPROC_CLOUD_REGION", Value: "test"},
		{Name: "RESTATE_INPROC_SIGNING_PUBLIC_KEY", Value: "publickeyv1_key"},
	})

	// A new token reaches the operator's calls, and the tunnel's pods.
	tunnel := bed.OperatorNamespace + "/tunnel-" + w.Name
	generation := Get[appsv1.Deployment](w, tunnel).Generation
	cloud.token.Store("second-token")
	w.Patch(secret, `{"stringData":{"token":"second-token"}}`)
	Await(w, tunnel, func(d *appsv1.Deployment) bool {
		return d.Generation > generation && len(d.Spec.Template.Annotations) == 1
	})
	external.RollOut("greeter:2", "PREFIX=/rpc")

	// A new proxy is a new URL for the one, and a new version for the other. Work that is pinned stays.
	w.PatchYAML(env, `spec: {proxyBaseUrl: "https://proxy.example"}`)
	for _, s := range []*Service{external, inProcess} {
		s.Eventually(func() error {
			urls, err := c.Restate.Deployments(t.Context())
			return errors.Join(err, Differ("the host of "+s.Object, strings.Split(urls[s.Get().Status.DeploymentID]+"//", "/")[2], "proxy.example:9080"))
		})
	}
	external.Release(invocation, "v1")

	// All at once, as when their folder is pruned.
	w.Delete(env, metav1.DeletePropagationForeground)
	inProcess.Delete(inProcess.Ref(), metav1.DeletePropagationForeground)
	inProcess.AwaitGone()
	w.Delete(secret, metav1.DeletePropagationBackground)
	external.Await(InProgress, meta.SecretNotFound)
	external.Delete(external.Ref(), metav1.DeletePropagationForeground)
	w.Contains(external.Await(Terminating, meta.SecretNotFound), "deletePolicy: abandon")
	w.Contains(w.AwaitStatus(env, Terminating, meta.EnvironmentInUse), w.Name+"/external")
	Await(w, tunnel, func(d *appsv1.Deployment) bool { return len(d.OwnerReferences) == 0 && d.DeletionTimestamp == nil })

	tokenSecret(w, "second-token")
	external.AwaitGone()
	external.ExpectRegistered()
	AwaitGone[v1beta1.RestateCloudEnvironment](w, w.Name)
	AwaitGone[appsv1.Deployment](w, tunnel)
	for _, token := range []string{"first-token", "second-token"} {
		w.Equal("whether a token was logged", strings.Contains(Operator.Log(), token), false)
	}
}

func TestATunnelsChildren(t *testing.T) {
	w := world(t)
	tokenSecret(w, "token")
	env := environment(w, `spec: {tunnel: {name: fixed, remoteProxy: true, image: missing}}`)
	w.AwaitStatus(env, InProgress, meta.TunnelNotAvailable)
	w.AwaitEvent(meta.RemoteProxyOpen)
	name := bed.OperatorNamespace + "/tunnel-" + w.Name
	w.Equal("the tunnel's name", Get[appsv1.Deployment](w, name).Spec.Template.Spec.Containers[0].Env[0].Value, "fixed")

	w.PatchYAML(env, `spec: {tunnel: {image: null, podDisruptionBudget: true, remoteProxyPeers: [{podSelector: {matchLabels: {a: b}}}]}}`)
	w.AwaitStatus(env, Current, meta.Reconciled)
	w.Equal("the admitted pods", Get[networkingv1.NetworkPolicy](w, name).Spec.Ingress[0].From[0].PodSelector.MatchLabels, map[string]string{"a": "b"})
	w.Equal("whether there is a budget", Exists[policyv1.PodDisruptionBudget](w, name), true)

	template := Get[appsv1.Deployment](w, name).Spec.Template
	w.PatchYAML(env, `metadata: {labels: {kustomize.toolkit.fluxcd.io/name: a}}`)
	w.RequestReconcile(env)
	w.Equal("the pod template", Get[appsv1.Deployment](w, name).Spec.Template, template)
	front := Get[corev1.Service](w, name)
	w.Delete(front, metav1.DeletePropagationBackground)
	Await(w, name, func(s *corev1.Service) bool { return s.UID != front.UID && len(s.Spec.Ports) == 3 })

	w.Delete(env, metav1.DeletePropagationBackground)
	AwaitGone[appsv1.Deployment](w, name)
}

func TestAnEnvironmentGuardsItsToken(t *testing.T) {
	w := world(t)
	secret := tokenSecret(w, "token")
	env := environment(w, `spec: {region: "example.org/", tunnel: {replicas: 0}}`)
	w.Contains(w.AwaitStatus(env, Failed, meta.InvalidRestateConfig), "region")
	s := w.Service("greeter")
	s.Create(fmt.Sprintf(`spec: {restate: {register: {cluster: null, cloud: %s}}}`, w.Name))
	s.Await(Failed, meta.InvalidRestateConfig)

	w.PatchYAML(env, `spec: {region: nowhere, allowedNamespaces: [other]}`)
	s.Await(Failed, meta.NamespaceNotAllowed)
	w.PatchYAML(env, `spec: {allowedNamespaces: null, authentication: {secret: {key: other}}}`)
	s.Await(Failed, meta.SecretKeyNotFound)
	w.AwaitStatus(env, Failed, meta.SecretKeyNotFound)
	w.Patch(secret, `{"stringData":{"other":"two\nlines"}}`)
	w.AwaitStatus(env, Failed, meta.InvalidBearerToken)
}
