//go:build linux

package bed

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// fields returns what a fieldRef can name, by its path. Labels and annotations are those of the live pod.
func (p *pod) fields(ctx context.Context) map[string]string {
	live := &corev1.Pod{}
	if p.bed.cache.Get(ctx, client.ObjectKeyFromObject(p.Pod), live) != nil || live.UID != p.UID {
		live = p.Pod
	}
	fields := map[string]string{
		"metadata.name": p.Name, "metadata.namespace": p.Namespace, "metadata.uid": string(p.UID),
		"spec.nodeName": p.node.name, "status.podIP": p.ip,
	}
	for key, value := range live.Labels {
		fields["metadata.labels['"+key+"']"] = value
	}
	for key, value := range live.Annotations {
		fields["metadata.annotations['"+key+"']"] = value
	}
	return fields
}

// followFields fills the pod's downwardAPI volumes, and then keeps them current in the background until ctx ends.
func (p *pod) followFields(ctx context.Context) {
	if !slices.ContainsFunc(p.Spec.Volumes, func(volume corev1.Volume) bool { return volume.DownwardAPI != nil }) {
		return
	}
	report(p.writeFields(ctx))
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(eagerProbes):
				report(p.writeFields(ctx))
			}
		}
	}()
}

func (p *pod) writeFields(ctx context.Context) (err error) {
	fields := p.fields(ctx)
	for _, volume := range p.Spec.Volumes {
		if volume.DownwardAPI == nil {
			continue
		}
		for _, item := range volume.DownwardAPI.Items {
			if item.FieldRef != nil {
				err = errors.Join(err, replaceFile(p.file("volumes", volume.Name, item.Path), fields[item.FieldRef.FieldPath]))
			}
		}
	}
	return err
}

// replaceFile renames a new file into place, so that a container never reads half of it.
func replaceFile(path, content string) error {
	if current, err := os.ReadFile(path); err == nil && string(current) == content {
		return nil
	}
	next := filepath.Join(filepath.Dir(path), "..next")
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(next, []byte(content), 0o644), os.Rename(next, path))
}
