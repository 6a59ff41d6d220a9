package build

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/kube/pods"
)

// SecretProviderClassKind belongs to the Secrets Store CSI driver.
var SecretProviderClassKind = schema.GroupVersionKind{
	Group: "secrets-store.csi.x-k8s.io", Version: "v1", Kind: "SecretProviderClass",
}

const (
	signingClass = "request-signing-key-v1"
	signingPath  = "/signing-key"

	combineContainer = "combine-ca-certs"
	combinedVolume   = "combined-ca-certs"
	combinedPath     = "/combined-certs"
	combinedFile     = combinedPath + "/ca-certificates.crt"
	systemBundle     = "/etc/ssl/certs/ca-certificates.crt"
)

func (b Builder) signingKey() *v1.SigningKey {
	return cmp.Or(b.Cluster.Spec.Security.RequestSigningPrivateKey, &v1.SigningKey{Version: "v1"})
}

func (b Builder) signing() additions {
	var volume corev1.Volume
	file := "private.pem"
	switch key := b.signingKey(); {
	case key.Secret != nil:
		const name = "request-signing-private-key-secret"
		volume = pods.SecretFile(name, key.Secret.SecretName, key.Secret.Key, file, new(int32(0o400)))
	case key.SecretProvider != nil:
		file = key.SecretProvider.Path
		volume = corev1.Volume{Name: "request-signing-private-key-secret-provider", VolumeSource: corev1.VolumeSource{
			CSI: &corev1.CSIVolumeSource{
				Driver: "secrets-store.csi.k8s.io", ReadOnly: new(true),
				VolumeAttributes: map[string]string{"secretProviderClass": signingClass},
			},
		}}
	default:
		return additions{}
	}
	// path.Join would clean the path. That could change the pod template, and so restart the nodes.
	if !strings.HasPrefix(file, "/") {
		file = signingPath + "/" + file
	}
	return additions{
		volumes: []corev1.Volume{volume},
		mounts:  []corev1.VolumeMount{{Name: volume.Name, MountPath: signingPath, ReadOnly: true}},
		env:     []corev1.EnvVar{{Name: "RESTATE_WORKER__INVOKER__REQUEST_IDENTITY_PRIVATE_KEY_PEM_FILE", Value: file}},
	}
}

// SecretProviderClass returns the source of the signing key, and whether it is wanted.
func (b Builder) SecretProviderClass() (*unstructured.Unstructured, bool) {
	provider := b.signingKey().SecretProvider
	spec := map[string]any{}
	if provider != nil && provider.Provider != "" {
		spec["provider"] = provider.Provider
	}
	if provider != nil && provider.Parameters != nil {
		_ = unstructured.SetNestedStringMap(spec, provider.Parameters, "parameters") // It cannot fail at the top level.
	}
	return b.untyped(SecretProviderClassKind, signingClass, spec, nil), provider != nil
}

// WithTrustedCAs makes the pod template depend on the content of the certificates, so that a change restarts the
// pods. secrets must be in the order of spec.security.trustedCaCerts.
func (b Builder) WithTrustedCAs(secrets []*corev1.Secret) Builder {
	digest := sha256.New()
	for i, certificate := range b.Cluster.Spec.Security.TrustedCACerts {
		digest.Write(secrets[i].Data[certificate.Key])
	}
	b.TrustedCAContent = hex.EncodeToString(digest.Sum(nil))
	return b
}

func (b Builder) trust() additions {
	certificates := b.Cluster.Spec.Security.TrustedCACerts
	if len(certificates) == 0 {
		return additions{}
	}
	combine := corev1.Container{
		Name: combineContainer, Image: b.Settings.CanaryImage, Command: combineCommand(len(certificates), true),
		SecurityContext: b.security().Container(), Resources: b.Cluster.Spec.Helpers.Resources,
	}
	var volumes []corev1.Volume
	var names string
	for i, certificate := range certificates {
		name := fmt.Sprintf("trusted-ca-%d", i)
		volume := pods.SecretFile(name, certificate.SecretName, certificate.Key, "ca.pem", new(int32(0o444)))
		volumes = append(volumes, volume)
		mount := corev1.VolumeMount{Name: name, MountPath: "/" + name, ReadOnly: true}
		combine.VolumeMounts = append(combine.VolumeMounts, mount)
		names += certificate.SecretName + ":" + certificate.Key + ","
	}
	combine.VolumeMounts = append(combine.VolumeMounts, corev1.VolumeMount{Name: combinedVolume, MountPath: combinedPath})
	digest := sha256.Sum256([]byte(names + b.TrustedCAContent))
	return additions{
		annotations:    map[string]string{"restate.dev/trusted-ca-certs": hex.EncodeToString(digest[:])},
		volumes:        append(volumes, emptyDir(combinedVolume)),
		mounts:         []corev1.VolumeMount{{Name: combinedVolume, MountPath: combinedPath, ReadOnly: true}},
		env:            []corev1.EnvVar{{Name: "SSL_CERT_FILE", Value: combinedFile}},
		initContainers: []corev1.Container{combine},
	}
}

// combineCommand concatenates the certificates. With separate, it puts a newline between them. Otherwise a file
// that lacks its final newline runs into the next one.
func combineCommand(count int, separate bool) []string {
	joint := " "
	if separate {
		joint = " && echo && cat "
	}
	var files []string
	for i := range count {
		files = append(files, fmt.Sprintf("/trusted-ca-%d/ca.pem", i))
	}
	script := "cat " + systemBundle + " " + strings.Join(files, joint)
	if separate && count > 1 {
		script = "(" + script + ")"
	}
	return []string{"sh", "-c", script + " > " + combinedFile}
}

// KeepPlainCombine keeps the Rust operator's command for joining certificates if the live template has it, so that
// this difference alone does not restart the nodes.
func (b Builder) KeepPlainCombine(held, live *corev1.PodTemplateSpec) {
	count := len(b.Cluster.Spec.Security.TrustedCACerts)
	plain := combineCommand(count, false)
	if count > 0 && slices.Equal(pods.Named(live.Spec, combineContainer).Command, plain) {
		held.Spec.InitContainers[0].Command = plain
	}
}
