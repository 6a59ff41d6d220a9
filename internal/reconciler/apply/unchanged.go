package apply

import (
	"encoding/json"
	"maps"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/kube"
)

// isApplied reports whether a manager owns exactly the fields of a manifest, and the child has the manifest's values in
// them. Applying it again would then change nothing, so a restart needs no request for that child.
//
// False does not mean that the child has drifted, since admission or a default may have changed a value. Only the API
// server can say that.
func isApplied(manifest *unstructured.Unstructured, live client.Object, manager string) bool {
	var owned map[string]any
	if json.Unmarshal(kube.AppliedFields(live, manager), &owned) != nil {
		return false
	}
	stored, err := kube.ToUnstructured(live)
	if err != nil {
		return false
	}
	// The fields that identify an object have no manager.
	wanted := without(manifest.Object, "apiVersion", "kind", "metadata")
	metadata, _ := manifest.Object["metadata"].(map[string]any)
	if rest := without(metadata, "name", "namespace", "uid"); len(rest) > 0 {
		wanted["metadata"] = rest
	}
	return matches(wanted, stored.Object, owned)
}

func without(object map[string]any, keys ...string) map[string]any {
	rest := maps.Clone(object)
	for _, key := range keys {
		delete(rest, key)
	}
	return rest
}

// matches compares one value. owned is its part of managedFields, which is empty for a value that is owned whole.
func matches(wanted, stored any, owned map[string]any) bool {
	owned = without(owned, ".")
	if len(owned) == 0 {
		return reflect.DeepEqual(wanted, stored)
	}
	switch wanted := wanted.(type) {
	case map[string]any:
		stored, _ := stored.(map[string]any)
		for key, value := range wanted {
			ownedPart, isOwned := owned["f:"+key].(map[string]any)
			if !isOwned || !matches(value, stored[key], ownedPart) {
				return false
			}
		}
		return len(owned) == len(wanted)
	case []any:
		stored, _ := stored.([]any)
		if len(owned) != len(wanted) || len(stored) < len(wanted) {
			return false
		}
		for i, item := range wanted {
			ownedPart, isOwned := entryOf(stored[i], owned)
			if !isOwned || !matches(item, stored[i], ownedPart) {
				return false
			}
		}
		return true
	}
	return false
}

// entryOf finds a list's item in managedFields, which names it by its keys, as in k:{"port":80,"protocol":"TCP"}.
func entryOf(item any, owned map[string]any) (map[string]any, bool) {
	fields, _ := item.(map[string]any)
	for name, part := range owned {
		var keys map[string]any
		text, hasKeys := strings.CutPrefix(name, "k:")
		isItem := hasKeys && utiljson.Unmarshal([]byte(text), &keys) == nil
		for key, value := range keys {
			isItem = isItem && reflect.DeepEqual(fields[key], value)
		}
		if isItem {
			ownedPart, isObject := part.(map[string]any)
			return ownedPart, isObject
		}
	}
	return nil, false
}
