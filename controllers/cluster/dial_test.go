package cluster

import (
	"crypto/tls"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/restate/node"
)

func TestAClientCertificateNeedsAllThreeKeys(t *testing.T) {
	certificate, key, err := cert.GenerateSelfSignedCertKey("operator", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	for missing, want := range map[string]string{"": "<nil>", "tls.key": "no usable tls.crt and tls.key", "ca.crt": "no certificate under ca.crt"} {
		secret := &corev1.Secret{Data: map[string][]byte{"tls.crt": certificate, "tls.key": key, "ca.crt": certificate}}
		delete(secret.Data, missing)
		if _, err := tlsConfigOf(secret); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("without %q the error is %v", missing, err)
		}
	}
}

func TestANodeIsVerifiedByTheNameThatItAdvertises(t *testing.T) {
	var called, verified string
	dial := dialer{tls: &tls.Config{}}
	dial.builder.Cluster = &v1.RestateCluster{ObjectMeta: metav1.ObjectMeta{Name: "prod"}}
	dial.settings = Settings{ClusterDNS: "cluster.local", DialNode: func(address string, config *tls.Config) node.Client {
		called, verified = address, config.ServerName
		return nil
	}}

	dial.node("restate-1")

	if called != "restate-1.restate-cluster.prod.svc.cluster.local:5122" || verified != "restate-1.restate-cluster" {
		t.Errorf("it calls %s, and verifies %s", called, verified)
	}
}
