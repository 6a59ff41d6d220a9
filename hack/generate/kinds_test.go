package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

const clusterScopedKinds = "test/sim/kubemodel/kinds.go"

// kindLists are the places that name every kind by hand. A kind in except is left out on purpose.
var kindLists = []struct {
	file, purpose string
	// spelling is how the file names a kind, with KIND, PLURAL, SINGULAR or CONSTANT for its names.
	spelling string
	except   []string
}{
	{"kustomize/crds/kustomization.yaml", "installs its CRD", "- PLURAL.yaml", nil},
	{"kustomize/operator/user-roles.yaml", "lets the role view read it", "PLURAL", nil},
	{"cmd/restate-operator/flags.go", "lets --controllers name it", "CONSTANT", []string{"RestateVersion"}},
	{"cmd/restate-operator/controllers.go", "starts its controller", "CONSTANT: func", []string{"RestateVersion"}},
	{"internal/reconciler/preflight/permissions.go", "names the permissions that its controller waits for", "CONSTANT:", []string{"RestateVersion"}},
	{"kustomize/operator/roles.yaml", "grants those, once hack/generate/roles.go has the roleName of its markers", "- PLURAL", []string{"RemoteOperator"}},
	{"hack/generate/argocd.go", "gives it a health check in Argo CD", "KIND", nil},
	{"hack/generate/fields/fields.go", "lets kustomize rename what it refers to", "KINDSpec", []string{"RestateVersion"}},
	{"internal/plugin/inspect/status.go", "shows it in kubectl restate status", "CONSTANT", []string{"RestateVersion"}},
	{"internal/reconciler/preflight/crds_test.go", "tests the check of its CRD at start-up", `"PLURAL"`, nil},
	{"internal/plugin/render/set.go", "lets plan notice a mistyped API group", "CONSTANT", []string{"RestateVersion", "RemoteOperator"}},
	{"internal/plugin/render/check.go", "lets plan find the specs that would be Stalled", ".KIND:", []string{"RestateVersion", "RestateBackup"}},
	{"internal/plugin/plan/plan.go", "lets plan say what a change of it does", ".KIND:", []string{"RestateVersion", "RemoteOperator"}},
	{"internal/plugin/plan/removal.go", "lets plan say what its removal does", ".KIND:", []string{"RestateVersion"}},
	{clusterScopedKinds, "tells the simulation that it is cluster-scoped", `"KIND"`, nil},
	{"docs/concepts.md", "introduces it", "[KIND]", nil},
	{"docs/README.md", "links to its reference", "(reference/SINGULAR.md)", nil},
}

func TestEveryKindIsInEachList(t *testing.T) {
	t.Chdir("../..")
	read := func(pattern string) (texts []string) {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			texts = append(texts, string(text))
		}
		if len(texts) == 0 {
			t.Fatal("there is no", pattern)
		}
		return texts
	}

	for _, manifest := range read("crd/*.yaml") {
		var crd apiextensionsv1.CustomResourceDefinition
		if err := yaml.Unmarshal([]byte(manifest), &crd); err != nil {
			t.Fatal(err)
		}
		names := crd.Spec.Names
		constant := regexp.MustCompile(`(\w+Kind) += "` + names.Kind + `"`).FindStringSubmatch(strings.Join(read("api/*/*.go"), ""))
		if constant == nil {
			t.Errorf("api has no constant for %s", names.Kind)
			continue
		}
		spell := strings.NewReplacer("KIND", names.Kind, "PLURAL", names.Plural, "SINGULAR", names.Singular, "CONSTANT", constant[1])
		for _, list := range kindLists {
			if list.file == clusterScopedKinds && crd.Spec.Scope == apiextensionsv1.NamespaceScoped {
				continue
			}
			if want := spell.Replace(list.spelling); !slices.Contains(list.except, names.Kind) && !strings.Contains(read(list.file)[0], want) {
				t.Errorf("%s lacks %q. That list %s.", list.file, want, list.purpose)
			}
		}
	}
}
