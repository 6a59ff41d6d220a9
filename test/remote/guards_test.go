//go:build linux

package remote

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestForceConflictFalseReallyFails(t *testing.T) {
	r := newRig(t)
	const reply = `resources: [{type: configmap, forceConflict: %t, fields: {name: a, data: {k: ours}}}]`
	r.reply(reply, false)
	r.run()
	target := r.create("a")
	r.awaitReady(target)
	r.PatchYAML(Get[corev1.ConfigMap](r.World, "a"), `data: {k: theirs}`)
	r.Contains(await(r.World, target, InProgress, meta.ReconcileError), `conflict with "test"`)
	r.Equal("the value", Get[corev1.ConfigMap](r.World, "a").Data["k"], "theirs")

	r.reply(reply, true)
	r.awaitReady(target)
	r.Equal("the value", Get[corev1.ConfigMap](r.World, "a").Data["k"], "ours")
}

func TestAServerTakesNothingThatTheSpecDoesNotAllow(t *testing.T) {
	r := newRig(t)
	other := New(t)
	r.Create(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "theirs"}, Data: map[string]string{"k": "theirs"}})
	r.reply(`resources: [{type: configmap, fields: {name: first, data: {k: v}}}, {type: configmap, fields: {name: theirs, data: {k: ours}}},
  {apiVersion: v1, kind: ConfigMap, metadata: {name: far, namespace: %s}}]`, other.Name)
	r.run(server(`writeNamespaces: [%s]`, other.Name))
	target := r.create("a")
	r.Contains(await(r.World, target, Failed, meta.ReconcileError), "ConfigMap theirs exists and is not this object's child")
	r.Equal("whether anything was written", Exists[corev1.ConfigMap](r.World, "first"), false)

	r.deploy(r.manifest(server(`writeNamespaces: [%s], adopt: Unowned`, other.Name)))
	r.awaitReady(target)
	r.Equal("the adopted value", Get[corev1.ConfigMap](r.World, "theirs").Data["k"], "ours")
	r.Equal("the owners across namespaces", len(Get[corev1.ConfigMap](other, "far").OwnerReferences), 0)
	r.Contains(await(r.World, r.create("b"), Failed, meta.ReconcileError), "ConfigMap first exists")
}

func TestPruningIsOptInAndFollowsOnlyASuccess(t *testing.T) {
	r := newRig(t)
	r.reply(`resources: [{type: configmap, fields: {name: a, data: {k: v}}},
  {type: configmap, fields: {name: kept, data: {k: v}, annotations: {operator.restate.dev/prune: disabled}}}]`)
	r.run()
	target := r.create("a")
	r.awaitReady(target)
	r.reply(`{}`)
	r.poke(target)
	r.awaitReady(target)
	r.Equal("whether it stays by default", Exists[corev1.ConfigMap](r.World, "a"), true)

	r.reply(`{result: error}`)
	r.deploy(r.manifest(server(`prune: true`)))
	await(r.World, target, InProgress, meta.ReconcileError)
	r.Equal("whether it stays after an error", Exists[corev1.ConfigMap](r.World, "a"), true)
	r.reply(`{}`)
	r.awaitReady(target)
	r.Equal("what is left", []bool{Exists[corev1.ConfigMap](r.World, "a"), Exists[corev1.ConfigMap](r.World, "kept")}, []bool{false, true})
}

func TestNeitherATargetNorARedirectSteersTheToken(t *testing.T) {
	r, elsewhere := newRig(t), soleRig(t)
	r.run(server(`endpoint: "%s{{ .spec.path }}", auth: {env: SERVER_TOKEN}`, r.url))
	steered := r.create("a", `spec: {path: "@`+strings.TrimPrefix(elsewhere.url, "http://")+`/"}`)
	r.Contains(await(r.World, steered, InProgress, meta.ReconcileError), "remote.allowedHosts does not list")

	r.answer(func(w http.ResponseWriter, request *http.Request) {
		switch request.URL.Path {
		case "/away":
			http.Redirect(w, request, elsewhere.url, http.StatusTemporaryRedirect)
		case "/near":
			http.Redirect(w, request, "/", http.StatusTemporaryRedirect)
		default:
			_, _ = io.WriteString(w, "null")
		}
	})
	r.awaitReady(r.create("b", `spec: {path: /near}`))
	r.Contains(await(r.World, r.create("c", `spec: {path: /away}`), InProgress, meta.ReconcileError), "answered with 307")
	r.Equal("the token", r.called()[0].Header.Get("Authorization"), "Bearer from-the-environment")
	r.Equal("the calls elsewhere", len(elsewhere.called()), 0)
	r.Equal("whether the token is logged", strings.Contains(Operator.Log(), "from-the-environment"), false)
}

func TestAPrivateAuthorityAndAClientCertificate(t *testing.T) {
	r := newRig(t)
	secure := httptest.NewUnstartedServer(r)
	secure.TLS, secure.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	key, err := x509.MarshalPKCS8PrivateKey(secure.TLS.Certificates[0].PrivateKey)
	r.Must(err)
	r.run(server(`endpoint: %q`, secure.URL))
	target := r.create("a")
	r.Contains(await(r.World, target, InProgress, meta.ReconcileError), "unknown authority")

	r.deploy(r.manifest(server(`endpoint: %q, tls: {caSecretRef: {namespace: %s, name: tls, key: tls.crt}, certSecretRef: {namespace: %[2]s, name: tls}}`, secure.URL, r.Name)))
	r.Create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "tls"}, Data: map[string][]byte{
		"tls.crt": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}),
		"tls.key": pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	}})
	r.awaitReady(target)
	r.Equal("the client's certificates", len(r.called()[0].TLS.PeerCertificates), 1)
}
