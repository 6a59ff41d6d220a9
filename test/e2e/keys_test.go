//go:build linux

package e2e

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/runtime/conditions"
	"github.com/mr-tron/base58"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/plugin/incident"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestAServiceThatDemandsSignedRequestsGetsThem(t *testing.T) {
	c := world(t).Cluster()
	public, private, err := ed25519.GenerateKey(nil)
	c.Must(err)
	encoded, err := x509.MarshalPKCS8PrivateKey(private)
	c.Must(err)
	c.World.Create(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "signing"},
		Data:       map[string][]byte{"key": pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded})},
	})
	c.Create(`spec: {compute: {sidecars: [{name: helper, image: idler}], extraVolumes: [{name: scratch, emptyDir: {}}],
  extraVolumeMounts: [{name: scratch, mountPath: /scratch}]}}`)

	s := c.Service("greeter")
	s.Restate = c.Restate
	s.Create(s.Image("greeter:1", "IDENTITY_KEY=publickeyv1_"+base58.Encode(public)))
	s.Eventually(func() error {
		message := conditions.GetMessage(s.Get(), meta.ReadyCondition)
		return Differ("whether this blames the signature: "+message, strings.Contains(message, "refuses Restate's signature"), true)
	})
	c.Change(`spec: {security: {requestSigningPrivateKey: {version: v1, secret: {secretName: signing, key: key}}}}`)
	c.AwaitReady()
	s.RequestReconcile(s.Ref())
	s.AwaitReady()
	s.Greet("v1")

	want := "publickeyv1_" + base58.Encode(public)
	c.Equal("the key that the plugin prints", c.Plugin(0, "", "signing-key", c.Name), want+"\n")
	logged, err := incident.LoggedKey(strings.NewReader(c.Plugin(0, "", "logs", "rsc/"+c.Name)))
	c.Must(err)
	c.Equal("the key in the node's log", logged, want)
}

func TestASigningKeyFromACSIProvider(t *testing.T) {
	c := cluster(t)
	c.Create(Unscheduled, `spec: {security: {requestSigningPrivateKey: {version: v1, secretProvider: {provider: vault, path: k.pem, parameters: {role: a}}}}}`)
	class := c.Read(c.Named("secrets-store.csi.x-k8s.io/v1", "SecretProviderClass", "request-signing-key-v1"))
	c.Equal("the class", class.Object["spec"], map[string]any{"provider": "vault", "parameters": map[string]any{"role": "a"}})
	c.Change(`spec: {security: null}`)
	c.AwaitReconcile()
	c.Equal("whether it is gone", c.Lacks(class), true)
}

func TestATrustedCertificatesContentCanRestartThePods(t *testing.T) {
	c := world(t).Cluster()
	c.LetOperatorRead("ca")
	c.Create(Unscheduled, `spec: {security: {restartOnTrustedCaChange: true, trustedCaCerts: [{secretName: ca, key: pem}]}}`)
	c.Await(InProgress, meta.SecretNotFound)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "ca"}, StringData: map[string]string{"pem": "one"}}
	c.World.Create(secret)
	before := Await[appsv1.StatefulSet](c.World, "restate", nil).Spec.Template.Annotations
	c.Patch(secret, `{"stringData":{"pem":"two"}}`)
	Await(c.World, "restate", func(nodes *appsv1.StatefulSet) bool { return !maps.Equal(nodes.Spec.Template.Annotations, before) })
}
