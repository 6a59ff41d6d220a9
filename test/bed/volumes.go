//go:build linux

package bed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/test/bed/container"
)

func (p *pod) file(parts ...string) string {
	return p.bed.file(append([]string{"pods", string(p.UID)}, parts...)...)
}

// boundClaims returns the UIDs of a pod's claims, or why one of them cannot be used.
func (b *Bed) boundClaims(ctx context.Context, object *corev1.Pod) ([]types.UID, error) {
	var claims []types.UID
	for _, volume := range object.Spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil {
			var claim corev1.PersistentVolumeClaim
			err := b.cache.Get(ctx, client.ObjectKey{Namespace: object.Namespace, Name: source.ClaimName}, &claim)
			switch {
			case err != nil:
				return nil, fmt.Errorf("persistentvolumeclaim %q not found", source.ClaimName)
			case claim.DeletionTimestamp != nil:
				return nil, fmt.Errorf("persistentvolumeclaim %q is being deleted", source.ClaimName)
			case claim.Status.Phase != corev1.ClaimBound:
				return nil, errors.New("pod has unbound immediate PersistentVolumeClaims")
			}
			claims = append(claims, claim.UID)
		}
	}
	return claims, nil
}

// awaitVolumes reports false if the pod is deleted first. As with a kubelet, only an event says which one is missing.
func (p *pod) awaitVolumes(ctx context.Context) bool {
	var said string
	return Await(ctx, time.Hour, func() error {
		for _, volume := range p.Spec.Volumes {
			if volume.ConfigMap == nil && volume.Secret == nil {
				continue
			}
			_, err := p.fill(ctx, volume)
			if err == nil {
				continue
			}
			if message := fmt.Sprintf("MountVolume.SetUp failed for volume %q : %v", volume.Name, err); message != said && ctx.Err() == nil {
				said = message
				p.update(ctx, func() {})
				p.bed.warn(ctx, "Pod", p.Pod, "FailedMount", message)
			}
			return err
		}
		return nil
	}) == nil
}

// mounts returns a container's whole file system: the machine's programs, then its volumes.
func (p *pod) mounts(ctx context.Context, c corev1.Container) ([]container.Mount, error) {
	mounts := []container.Mount{{Source: "/dev", Target: "/dev"}, {Source: "/proc", Target: "/proc"}}
	for _, path := range []string{"/usr", "/bin", "/lib", "/lib64", "/sys", "/etc/ssl/certs"} {
		if exists(path) {
			mounts = append(mounts, container.Mount{Source: path, Target: path, ReadOnly: true})
		}
	}
	network := map[string]string{"resolv.conf": resolvConf(p.Namespace, p.Spec.DNSConfig), "hosts": "127.0.0.1 localhost\n" + p.ip + " " + p.Name + "\n"}
	if err := writeFiles(p.file("etc"), network); err != nil {
		return nil, err
	}
	for name := range network {
		mounts = append(mounts, container.Mount{Source: p.file("etc", name), Target: "/etc/" + name, ReadOnly: true})
	}

	for _, mount := range c.VolumeMounts {
		volume := p.Spec.Volumes[slices.IndexFunc(p.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		folder, err := p.fill(ctx, volume)
		if err != nil {
			return nil, fmt.Errorf("volume %s: %w", volume.Name, err)
		}
		mounts = append(mounts, container.Mount{Source: filepath.Join(folder, mount.SubPath), Target: mount.MountPath, ReadOnly: mount.ReadOnly})
	}
	return mounts, nil
}

// fill returns a volume's folder. A downwardAPI volume is filled by followFields, and kinds of volume that the bed
// does not know are empty.
func (p *pod) fill(ctx context.Context, volume corev1.Volume) (string, error) {
	folder := p.file("volumes", volume.Name)
	var files map[string]string
	var items []corev1.KeyToPath
	var err error
	switch {
	case volume.PersistentVolumeClaim != nil:
		var claim corev1.PersistentVolumeClaim
		err = p.bed.Client.Get(ctx, client.ObjectKey{Namespace: p.Namespace, Name: volume.PersistentVolumeClaim.ClaimName}, &claim)
		folder = p.bed.volumeFolder(claim.UID)
	case volume.ConfigMap != nil:
		files, err = p.configMap(ctx, volume.ConfigMap.Name, volume.ConfigMap.Optional)
		items = volume.ConfigMap.Items
	case volume.Secret != nil:
		files, err = p.secret(ctx, volume.Secret.SecretName, volume.Secret.Optional)
		items = volume.Secret.Items
	case strings.HasPrefix(volume.Name, "kube-api-access-"):
		files = map[string]string{"namespace": p.Namespace, "ca.crt": string(p.bed.Config.CAData)}
		files["token"], err = p.bed.Token(ctx, p.Namespace, p.Spec.ServiceAccountName)
	}
	if len(items) > 0 {
		all := files
		files = map[string]string{}
		for _, item := range items {
			files[item.Path] = all[item.Key]
		}
	}
	return folder, errors.Join(err, writeFiles(folder, files))
}

func writeFiles(folder string, files map[string]string) error {
	err := os.MkdirAll(folder, 0o755)
	for name, content := range files {
		path := filepath.Join(folder, name)
		// Another container of the pod may be reading it.
		if current, _ := os.ReadFile(path); current == nil || string(current) != content {
			err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644))
		}
	}
	return err
}

func (p *pod) configMap(ctx context.Context, name string, optional *bool) (map[string]string, error) {
	var object corev1.ConfigMap
	err := p.get(ctx, name, optional, &object)
	return object.Data, err
}

func (p *pod) secret(ctx context.Context, name string, optional *bool) (map[string]string, error) {
	var object corev1.Secret
	err := p.get(ctx, name, optional, &object)
	data := map[string]string{}
	for key, value := range object.Data {
		data[key] = string(value)
	}
	return data, err
}

func (p *pod) get(ctx context.Context, name string, optional *bool, into client.Object) error {
	err := p.bed.Client.Get(ctx, client.ObjectKey{Namespace: p.Namespace, Name: name}, into)
	if ptr.Deref(optional, false) {
		return client.IgnoreNotFound(err)
	}
	return err
}
