package build

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// The kinds that a pod takes its config from.
const (
	ConfigMapKind = "ConfigMap"
	SecretKind    = "Secret"
)

// Config names a ConfigMap or a Secret.
type Config struct{ Kind, Name string }

func (c Config) String() string { return c.Kind + " " + c.Name }

// references are the paths at which a pod spec names a ConfigMap or a Secret. Credentials for pulling images and
// mounting volumes are left out, because a copy of them would stop working when they are rotated.
var references = func() map[string]string {
	all := map[string]string{
		"volumes.configMap.name":                   ConfigMapKind,
		"volumes.projected.sources.configMap.name": ConfigMapKind,
		"volumes.secret.secretName":                SecretKind,
		"volumes.projected.sources.secret.name":    SecretKind,
	}
	for _, containers := range []string{"containers", "initContainers"} {
		all[containers+".env.valueFrom.configMapKeyRef.name"] = ConfigMapKind
		all[containers+".envFrom.configMapRef.name"] = ConfigMapKind
		all[containers+".env.valueFrom.secretKeyRef.name"] = SecretKind
		all[containers+".envFrom.secretRef.name"] = SecretKind
	}
	return all
}()

// eachReference visits the config that a pod spec names, and gives it the name that visit returns.
func eachReference(pod map[string]any, visit func(config Config, optional bool) string) {
	for path, kind := range references {
		steps := strings.Split(path, ".")
		key := steps[len(steps)-1]
		holders := []map[string]any{pod}
		for _, step := range steps[:len(steps)-1] {
			var next []map[string]any
			for _, holder := range holders {
				next = append(next, objectsIn(holder[step])...)
			}
			holders = next
		}
		for _, holder := range holders {
			name, _ := holder[key].(string)
			if name != "" {
				holder[key] = visit(Config{Kind: kind, Name: name}, holder["optional"] == true)
			}
		}
	}
}

// Reference is config that a pod spec names.
type Reference struct {
	Config
	Optional bool
}

// References returns the ConfigMaps and Secrets that a pod spec names, sorted. One is optional only if every
// reference to it is.
func References(podSpec []byte) (all []Reference) {
	pod, _ := decode(podSpec) // A pod spec that is not an object has no references.
	optional := map[Config]bool{}
	eachReference(pod, func(config Config, isOptional bool) string {
		elsewhere, seen := optional[config]
		optional[config] = isOptional && (elsewhere || !seen)
		return config.Name
	})
	for config, isOptional := range optional {
		all = append(all, Reference{config, isOptional})
	}
	slices.SortFunc(all, func(a, b Reference) int { return cmp.Compare(a.String(), b.String()) })
	return all
}

// PodSpecOf returns the pod spec of a version.
func PodSpecOf(record *v1alpha1.RestateVersion) []byte {
	var workload workloadSpec
	_ = json.Unmarshal(record.Spec.Workload.Raw, &workload) // The operator wrote it.
	return workload.Template.Spec
}

// Snapshot is the content of the config that a deployment's template names. An optional one that is missing is nil.
type Snapshot map[Config]kube.Object

// TakeSnapshot reads the ConfigMaps that the template names, and its Secrets too if secrets is true. The snapshot is
// empty unless the spec asks for one. read must return nil for an object that does not exist.
func TakeSnapshot(
	d *v1beta1.RestateDeployment, secrets bool, read func(Config) (kube.Object, error),
) (Snapshot, error) {
	if !d.Spec.Rollout.SnapshotConfig {
		return nil, nil
	}
	snapshot := Snapshot{}
	for _, reference := range References(d.Spec.Template.Spec.Raw) {
		if reference.Kind == SecretKind && !secrets {
			continue
		}
		object, err := read(reference.Config)
		if err != nil {
			return nil, err
		}
		if object == nil && !reference.Optional {
			return nil, result.Missing(meta.ConfigNotFound,
				"%s does not exist, and spec.rollout.snapshotConfig names the version by its content. "+
					"Create it, or correct its name in spec.template", reference)
		}
		snapshot[reference.Config] = object
	}
	return snapshot, nil
}

func contentOf(object kube.Object) string {
	var content []any
	switch object := object.(type) {
	case *corev1.ConfigMap:
		content = []any{inherit.Merge(object.Data), object.BinaryData}
	case *corev1.Secret:
		// People who may not read the Secret can see the digest. The UID, which they do not know, acts as a salt, so
		// that they cannot test guesses of the values against it.
		content = []any{object.Data, object.UID}
	}
	data, _ := json.Marshal(content) //nolint:errchkjson // It holds only maps of text and bytes.
	return string(data)
}

// Text is what a snapshot adds to the template's text, and so to the version's hash.
func (s Snapshot) Text() string {
	if len(s) == 0 {
		return ""
	}
	var parts []string
	for config, object := range s {
		parts = append(parts, config.String()+contentOf(object))
	}
	slices.Sort(parts)
	return snapshotMark + Digest(parts...)
}

const snapshotMark = "\n# config "

// HasCopies reports whether a version was made with a snapshot of its config.
func HasCopies(record *v1alpha1.RestateVersion) bool {
	return strings.Contains(record.Spec.Template, snapshotMark)
}

// copyName names a version's copy of a ConfigMap or a Secret. The name depends on the content, because a version
// with a Knative tag keeps its name when the content changes.
func (s Snapshot) copyName(version string, config Config) string {
	digest := Digest(config.Name, contentOf(s[config]))
	return suffixed(version+"-"+config.Name, digest, validation.DNS1123SubdomainMaxLength)
}

// redirect makes a pod spec name a version's copies.
func (s Snapshot) redirect(podSpec []byte, version string) ([]byte, error) {
	if len(s) == 0 {
		return podSpec, nil
	}
	pod, err := decode(podSpec)
	if err != nil {
		return nil, err
	}
	eachReference(pod, func(config Config, _ bool) string {
		if _, copied := s[config]; copied {
			return s.copyName(version, config)
		}
		return config.Name
	})
	return json.Marshal(pod)
}

// Copies returns a version's immutable copies. Its RestateVersion owns them, so they are deleted with it.
func (s Snapshot) Copies(d *v1beta1.RestateDeployment, record *v1alpha1.RestateVersion) (copies []kube.Object) {
	for config, original := range s {
		metadata := metav1.ObjectMeta{
			Namespace:       d.Namespace,
			Name:            s.copyName(record.Name, config),
			Labels:          OwnLabels(d),
			OwnerReferences: []metav1.OwnerReference{kube.OwnerReference(record, true)},
		}
		switch original := original.(type) {
		case *corev1.ConfigMap:
			copies = append(copies, &corev1.ConfigMap{
				ObjectMeta: metadata, Immutable: new(true), Data: original.Data, BinaryData: original.BinaryData,
			})
		case *corev1.Secret:
			copies = append(copies, &corev1.Secret{ObjectMeta: metadata, Immutable: new(true), Data: original.Data})
		}
	}
	slices.SortFunc(copies, func(a, b kube.Object) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return copies
}
