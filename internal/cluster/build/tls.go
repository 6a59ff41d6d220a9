package build

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// CAKey is the key of a client certificate's Secret that holds the nodes' certificate authority.
const CAKey = "ca.crt"

const (
	advertisedVariable = "RESTATE_ADVERTISED_ADDRESS"
	tlsPreferred       = "prefer"
	tlsRequired        = "require"
)

func (b Builder) tlsMode() string {
	return cmp.Or(b.variable("RESTATE_TLS__MODE"), b.checkedConfig().TLS.Mode)
}

// ClientSecretName names the Secret with which the node port is called, or is "" if that is called in plain text.
//
// It follows the nodes' own rule. They accept TLS from the mode allow on, and use it only from prefer on. So during
// a roll from one mode to the next, every node accepts what the operator sends.
func (b Builder) ClientSecretName() string {
	tls, mode := b.Cluster.Spec.Security.NodePortTLS, b.tlsMode()
	if tls == nil || (mode != tlsPreferred && mode != tlsRequired) {
		return ""
	}
	return tls.SecretName
}

// nodeURL returns the URL of the node port at a host.
func (b Builder) nodeURL(host string) string {
	scheme := "http"
	if b.ClientSecretName() != "" {
		scheme = "https"
	}
	return fmt.Sprintf("%s://%s:%d", scheme, host, v1.NodePort)
}

// CertifiedName returns the host that a node advertises. Its peers verify that name, so its certificate has it.
func (b Builder) CertifiedName(pod string) string {
	expand := strings.NewReplacer("$(POD_NAME)", pod, "$(POD_NAMESPACE)", b.Cluster.Name)
	own, err := url.Parse(expand.Replace(b.variable(advertisedVariable)))
	if err != nil || own.Hostname() == "" || strings.Contains(own.Host, "$") {
		return pod + "." + v1.HeadlessServiceName
	}
	return own.Hostname()
}

// controlTLS gives restatectl the client certificate.
func (b Builder) controlTLS() additions {
	const volume, folder = "client-certificate", "/client-certificate"
	secret := b.ClientSecretName()
	if secret == "" {
		return additions{}
	}
	source := corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: secret}}
	return additions{
		volumes: []corev1.Volume{{Name: volume, VolumeSource: source}},
		mounts:  []corev1.VolumeMount{{Name: volume, MountPath: folder, ReadOnly: true}},
		env: []corev1.EnvVar{
			{Name: "RESTATECTL_TLS_CA", Value: path.Join(folder, CAKey)},
			{Name: "RESTATECTL_TLS_CERT", Value: path.Join(folder, corev1.TLSCertKey)},
			{Name: "RESTATECTL_TLS_KEY", Value: path.Join(folder, corev1.TLSPrivateKeyKey)},
		},
	}
}

// ControlInNode returns the command that runs restatectl in a node's own container. With TLS it has the node's own
// certificate, which its peers accept from a client too.
func (b Builder) ControlInNode(pod string, args []string) []string {
	command := []string{"restatectl", "--address=" + b.nodeURL("localhost")}
	if tls := b.checkedConfig().TLS; b.ClientSecretName() != "" {
		command = []string{
			"env", "RESTATECTL_TLS_CERT=" + cmp.Or(b.variable("RESTATE_TLS__CERT_FILE"), tls.CertFile),
			"RESTATECTL_TLS_KEY=" + cmp.Or(b.variable("RESTATE_TLS__KEY_FILE"), tls.KeyFile),
			"RESTATECTL_TLS_CA=" + cmp.Or(tls.CAFiles...),
			"restatectl", "--address=" + b.nodeURL(b.CertifiedName(pod)),
		}
	}
	return append(command, args...)
}

// checkTLS stalls a cluster that refuses plain text, and cannot do without it. Restate does not start while it
// advertises an http address, and the operator could neither provision it nor check its replication.
func (b Builder) checkTLS() result.Result {
	cluster := b.Cluster.Spec.Cluster
	needsOperator := cluster.Replication > 0 || (cluster.Provisions() && !b.Cluster.Status.Provisioned)
	canDoWithout := b.setsVariableWithPrefix(advertisedVariable) && !needsOperator
	if b.tlsMode() != tlsRequired || b.ClientSecretName() != "" || canDoWithout {
		return result.Result{}
	}
	return result.Stall(meta.InvalidSpec,
		"Restate's TLS mode is require, so port 5122 refuses plain text. "+
			"Name a client certificate in spec.security.nodePortTls, or set the mode to allow")
}

// checkImageHasTLS keeps the nodes from advertising https addresses at which they would answer in plain text.
func (b Builder) checkImageHasTLS() result.Result {
	version := b.TaggedVersion()
	if b.ClientSecretName() == "" || !version.Lacks(restate.NodePortTLS) {
		return result.Result{}
	}
	return result.Stall(meta.InvalidSpec,
		"spec.security.nodePortTls needs Restate %s or later, and the image has %s. Upgrade first, and then turn TLS on",
		restate.NodePortTLS, version)
}
