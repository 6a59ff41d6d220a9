package main

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/restate-gitops/restate-operator/hack/generate/fields"
	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
)

// referrals says what a field names, by the end of its path.
var referrals = map[string]string{
	"configMap/name":       "ConfigMap",
	"configMapKeyRef/name": "ConfigMap",
	"configMapRef/name":    "ConfigMap",

	"caSecretRef/name":          "Secret",
	"certSecretRef/name":        "Secret",
	"credentialsSecret":         "Secret",
	"imagePullSecrets/name":     "Secret",
	"nodePublishSecretRef/name": "Secret",
	"secret/name":               "Secret",
	"secretKeyRef/name":         "Secret",
	"secretName":                "Secret",
	"secretRef/name":            "Secret",

	"serviceAccount":      "ServiceAccount",
	"serviceAccount/name": "ServiceAccount",
	"serviceAccountName":  "ServiceAccount",

	"persistentVolumeClaim/claimName": "PersistentVolumeClaim",
	"register/cluster":                "RestateCluster",
	"restate/cluster":                 "RestateCluster",
	"spec/cluster":                    "RestateCluster",
	"restore/from":                    "RestateBackup",
	"register/cloud":                  "RestateCloudEnvironment",

	"image":           image,
	"image/reference": image,
}

const image = "image"

// scalingAndLabels needs no walk, since each kind has one such place.
const scalingAndLabels = `replicas:
  - {group: restate.dev, kind: RestateDeployment, path: spec/replicas, create: true}
  - {group: restate.dev, kind: RestateCluster, path: spec/compute/replicas, create: true}
  - {group: restate.dev, kind: RestateCloudEnvironment, path: spec/tunnel/replicas, create: true}
templateLabels:
  - {group: restate.dev, kind: RestateDeployment, path: spec/template/metadata/labels, create: true}
  - {group: restate.dev, kind: RestateCluster, path: spec/compute/labels, create: true}
commonLabels:
  - {group: restate.dev, kind: RestateDeployment, path: spec/template/metadata/labels, create: true}
  - {group: restate.dev, kind: RestateDeployment, path: spec/selector/matchLabels}
  - {group: restate.dev, kind: RestateCluster, path: spec/compute/labels, create: true}
`

// kustomizeFields writes the configuration that tells kustomize where our kinds name images and other objects.
func kustomizeFields(_ string, out files) error {
	specs := map[string][]string{
		"RestateDeployment": {"{kind: HorizontalPodAutoscaler, path: spec/scaleTargetRef/name}"},
	}
	for _, field := range fields.All() {
		if target, at := referralOf(field); target != "" {
			specs[target] = append(specs[target], fmt.Sprintf("{group: %s, kind: %s, path: %s}", field.Group, field.Kind, at))
		}
	}

	var text strings.Builder
	list := func(indent string, entries []string) {
		for _, entry := range entries {
			text.WriteString(indent + "- " + entry + "\n")
		}
	}
	text.WriteString(header + "# Where kustomize finds images, counts, labels and names inside the operator's kinds.\n")
	text.WriteString("images:\n")
	list("  ", specs[image])
	delete(specs, image)
	text.WriteString(scalingAndLabels + "nameReference:\n")
	for _, kind := range slices.Sorted(maps.Keys(specs)) {
		api := "version: v1"
		for known := range scheme.Scheme.AllKnownTypes() {
			if known.Kind == kind && strings.HasSuffix(known.Group, "restate.dev") {
				api = "group: " + known.Group
			}
		}
		fmt.Fprintf(&text, "  - kind: %s\n    %s\n    fieldSpecs:\n", kind, api)
		list("      ", specs[kind])
	}
	out["kustomize/components/restate-kinds/fields.yaml"] = []byte(text.String())
	return nil
}

// referralOf returns what a field names, if anything, and the path at which kustomize is to change it.
func referralOf(field fields.Field) (target, at string) {
	parent, name := path.Split(field.Path)
	target = referrals[path.Join(path.Base(parent), name)]
	if target == "" {
		target = referrals[name]
	}
	_, hasNamespace := field.Parent.FieldByName("Namespace")
	switch {
	case target == image && slices.Contains([]string{"containers", "initContainers"}, path.Base(parent)):
		// kustomize finds these in any kind, and would add a tag's suffix twice.
		return "", ""
	case hasNamespace && name == "name":
		// Given the whole reference, kustomize follows a change of namespace too.
		return target, path.Clean(parent)
	}
	return target, field.Path
}
