package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/restate-gitops/restate-operator/hack/generate/fields"
)

// The test does not use the generator's table. Any field that sounds like a reference must be reached, unless
// it is known to be none.
var (
	soundsLikeReference = regexp.MustCompile(`(?i)(configmap|secret|serviceaccount|image)[a-z]*(/name|/reference)?$`)
	isNoReference       = regexp.MustCompile(`/(imagePullPolicy|rbd/image|cephfs/secretFile)$`)
)

// objectWith returns an object that has one field, and the lists on the way to it.
func objectWith(field fields.Field, name, value string) map[string]any {
	var content any = value
	for at := field.Path; at != "."; at = path.Dir(at) {
		if slices.Contains(field.Lists, at) {
			content = []any{content}
		}
		content = map[string]any{path.Base(at): content}
	}
	object := content.(map[string]any)
	object["apiVersion"], object["kind"], object["metadata"] = field.Group+"/v1", field.Kind, map[string]any{"name": name}
	return object
}

func TestTheComponentReachesEveryReference(t *testing.T) {
	files := filesys.MakeFsInMemory()
	write := func(name, content string) {
		if err := files.WriteFile(name, []byte(content)); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"kustomization.yaml", "fields.yaml"} {
		shipped, err := os.ReadFile("../../kustomize/components/restate-kinds/" + name)
		if err != nil {
			t.Fatal(err)
		}
		write("/kinds/"+name, string(shipped))
	}

	// Each target is named after its kind, so a field that is taken for another kind's is not reached either.
	documents, references := []string{"{apiVersion: v1, kind: ServiceAccount, metadata: {name: serviceaccount}}"}, map[string]string{}
	for i, field := range fields.All() {
		match := soundsLikeReference.FindStringSubmatch(field.Path)
		if match == nil || isNoReference.MatchString(field.Path) {
			continue
		}
		target, name := strings.ToLower(match[1]), fmt.Sprint("object-", i)
		if strings.Contains(field.Path, "imagePullSecrets") {
			target = "secret"
		}
		document, err := json.Marshal(objectWith(field, name, target))
		if err != nil {
			t.Fatal(err)
		}
		documents, references["new-"+name] = append(documents, string(document)), field.Kind+" "+field.Path
	}
	write("/objects.yaml", strings.Join(documents, "\n---\n"))
	write("/kustomization.yaml", `
resources: [objects.yaml]
components: [kinds]
namePrefix: new-
images: [{name: image, newName: new-image}]
configMapGenerator: [{name: configmap}]
secretGenerator: [{name: secret}]`)

	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(files, "/")
	if err != nil {
		t.Fatal(err)
	}
	reached := 0
	for _, object := range built.Resources() {
		field, isReference := references[object.GetName()]
		if isReference && strings.Count(object.MustString(), "new-") != 2 {
			t.Errorf("kustomize does not reach %s. Add it to referrals, and run make generate", field)
		} else if isReference {
			reached++
		}
	}
	if reached < 60 {
		t.Errorf("only %d references were found", reached)
	}
}
