package cluster

import (
	"context"
	"crypto/tls"
	"crypto/x509"

	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate/admin"
	"github.com/restate-gitops/restate-operator/internal/restate/node"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
)

// dialer gives the clients of one cluster's nodes.
type dialer struct {
	settings Settings
	builder  build.Builder
	// tls is nil if the node port is called in plain text.
	tls *tls.Config
}

func (d dialer) node(pod string) node.Client {
	config := d.tls.Clone()
	if config != nil {
		config.ServerName = d.builder.CertifiedName(pod)
	}
	return d.settings.DialNode(build.NodeAddress(d.builder.Cluster.Name, pod, d.settings.ClusterDNS), config)
}

// clientCertificate returns nil if the node port is called in plain text. The Secret is watched, so a renewed
// certificate is used from the next reconcile on.
func (r reader) clientCertificate(ctx context.Context, builder build.Builder) (*tls.Config, error) {
	name := builder.ClientSecretName()
	if name == "" {
		return nil, nil
	}
	secret, err := r.secret(ctx, builder.Cluster.Name, name, "spec.security.nodePortTls")
	if err != nil {
		return nil, err
	}
	return tlsConfigOf(secret)
}

func tlsConfigOf(secret *corev1.Secret) (*tls.Config, error) {
	const advice = "Put the client's certificate, its key and the nodes' authority there, each in PEM form"
	certificate, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return nil, result.Invalid(meta.InvalidClientCertificate,
			"Secret %s/%s has no usable tls.crt and tls.key: %v. %s", secret.Namespace, secret.Name, err, advice)
	}
	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM(secret.Data[build.CAKey]) {
		return nil, result.Invalid(meta.InvalidClientCertificate,
			"Secret %s/%s has no certificate under %s. %s", secret.Namespace, secret.Name, build.CAKey, advice)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}, RootCAs: authorities}, nil
}

// admin returns a client of the cluster's admin API.
func (d dialer) admin() (admin.Client, error) {
	address, err := urls.Admin(v1beta1.Endpoint{Cluster: d.builder.Cluster.Name}, d.settings.ClusterDNS)
	if err != nil {
		return admin.Client{}, err
	}
	return d.settings.Dialer.Client(address, "")
}
