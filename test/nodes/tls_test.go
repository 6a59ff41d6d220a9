//go:build linux

package nodes

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// tlsConfig returns the patch that sets Restate's TLS mode, as the manual has it.
func tlsConfig(mode string) string {
	return fmt.Sprintf(`
spec:
  config: |
    [tls]
    mode = %q
    cert-file = "/tls/tls.crt"
    key-file = "/tls/tls.key"
    ca-files = ["/tls/ca.crt"]
    require-client-auth = true
    allowed-subject-names = ["*"]
  compute:
    extraVolumes: [{name: tls, secret: {secretName: node-tls}}]
    extraVolumeMounts: [{name: tls, mountPath: /tls}]
  security:
    nodePortTls: {secretName: client-tls}`, mode)
}

// issueCertificates makes the Secrets of tlsConfig, and lets the operator read the client's.
func (c *cluster) issueCertificates() {
	c.Helper()
	newKey := func() *ecdsa.PrivateKey {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		c.Must(err)
		return key
	}
	authorityKey := newKey()
	authority, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "authority"}, authorityKey)
	c.Must(err)
	encode := func(der []byte) []byte {
		encoded, err := cert.EncodeCertificates(&x509.Certificate{Raw: der})
		c.Must(err)
		return encoded
	}

	nodeNames := []string{"restate-cluster"}
	for ordinal := range 4 {
		nodeNames = append(nodeNames, fmt.Sprintf("restate-%d.restate-cluster", ordinal))
	}
	for secret, names := range map[string][]string{"node-tls": nodeNames, "client-tls": {"restate-operator"}} {
		key := newKey()
		der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{DNSNames: names, NotAfter: time.Now().Add(time.Hour), NotBefore: authority.NotBefore}, authority, key.Public(), authorityKey)
		c.Must(err)
		encodedKey, err := keyutil.MarshalPrivateKeyToPEM(key)
		c.Must(err)
		c.World.Create(&corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: secret},
			Data:       map[string][]byte{"tls.crt": encode(der), "tls.key": encodedKey, "ca.crt": encode(authority.Raw)},
		})
	}
	c.Kubectl("", "create", "role", "client-tls", "--verb=list,watch", "--resource=secrets", "--resource-name=client-tls")
	c.Kubectl("", "create", "rolebinding", "client-tls", "--role=client-tls", "--serviceaccount="+bed.OperatorNamespace+":"+bed.OperatorNamespace)
}

func TestTLSIsTurnedOnInThreeRolls(t *testing.T) {
	OnlyLong(t)
	c := newCluster(t)
	c.commit("created", `spec: {compute: {replicas: 3}, cluster: {replication: 2}}`)
	c.AwaitReady()
	count := c.startCounting()
	c.issueCertificates()
	for _, mode := range []string{"allow", "prefer", "require"} {
		restarts := c.watchRestarts()
		c.commit("restarts 3 pods", "%s", tlsConfig(mode))
		c.AwaitReady()
		order, most := restarts()
		c.Equal("the restarts for "+mode, []int{len(order), most}, []int{3, 1})
		c.Equal("the nodes", c.members(), threeAlive)
	}
	count.finish()
	c.Contains(c.Plugin(0, "", "ctl", c.Name, "--", "nodes", "list"), "restate-2")

	client := Get[corev1.Secret](c.World, "client-tls")
	c.Patch(client, `{"stringData": {"ca.crt": %q}}`, Bed.Config.CAData)
	c.Contains(c.Await(InProgress, meta.NodePortUnreachable), "its ca.crt has signed theirs", "restate-0.restate-cluster")
	c.PatchYAML(client, `stringData: {ca.crt: nonsense}`)
	c.Contains(c.Await(Failed, meta.InvalidClientCertificate), "ca.crt")
}
