//go:build linux

package plugin

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	. "github.com/restate-gitops/restate-operator/test/harness"
)

// widgets is a CRD of one test, with two versions.
type widgets struct {
	*World
	group, name string
}

const sizeAndColour = "size: {type: integer}, colour: {type: string}"

func newWidgets(t *testing.T, count int) widgets {
	t.Helper()
	w := widgets{World: world(t)}
	w.group = w.Name + ".example.com"
	w.name = "widgets." + w.group
	w.Kubectl(w.definition("v1", sizeAndColour), "apply", "-f", "-")
	w.Must(AwaitCRDs(w.Context()))
	var all []*unstructured.Unstructured
	for i := range count {
		all = append(all, w.widget(fmt.Sprint("w", i), fmt.Sprintf("{size: %d}", i)))
	}
	w.Kubectl(w.YAML(all...), "create", "--validate=false", "-f", "-")
	t.Cleanup(func() { _, _ = Bed.Kubectl(context.Background(), "", "delete", "--wait=false", "crd/"+w.name) })
	return w
}

func (w widgets) widget(name, spec string) *unstructured.Unstructured {
	return w.Merge(fmt.Sprintf(`{apiVersion: %s/v1, kind: Widget, metadata: {name: %s}, spec: %s}`, w.group, name, spec))
}

func (w widgets) definition(storage, fields string) string {
	text := fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %s}
spec:
  group: %s
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:`, w.name, w.group)
	for _, version := range []string{"v1", "v2"} {
		text += fmt.Sprintf(`
    - {name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%s}}}}}}`,
			version, version == storage, fields)
	}
	return text
}

// inEtcd counts the objects that are stored in a version.
func (w widgets) inEtcd(version string) int {
	values, err := Bed.Stored(w.Context(), "/registry/"+w.group+"/widgets/")
	w.Must(err)
	return strings.Count(strings.Join(values, "\n"), `{"apiVersion":"`+w.group+"/"+version+`","kind"`)
}

func (w widgets) storedVersions() string {
	return w.Kubectl("", "get", "crd/"+w.name, "-o", "jsonpath={.status.storedVersions}")
}

// store switches the storage version, and waits until the API server has too.
func (w widgets) store(version string) {
	w.Kubectl(w.definition(version, sizeAndColour), "apply", "-f", "-")
	w.Eventually(func() error {
		w.Kubectl("", "annotate", w.name+"/w0", "--overwrite", "touched="+time.Now().String())
		return Differ("the objects in "+version, w.inEtcd(version), 1)
	})
}

func TestMigrateRewritesEtcdAndOnlyThenTrims(t *testing.T) {
	const count, both = 250, `["v1","v2"]`
	w := newWidgets(t, count)
	w.store("v2")
	w.Contains(w.Plugin(0, "", "crd", "migrate", w.name, "--dry-run"), "Would migrate 250 objects to v2")
	w.Equal("the objects in v1 after a dry run", w.inEtcd("v1"), count-1)

	interrupted := Bed.Command(t.Context(), "kubectl-restate", "crd", "migrate", w.name)
	progress, err := interrupted.StderrPipe()
	w.Must(errors.Join(err, interrupted.Start()))
	line, _ := bufio.NewReader(progress).ReadString('\n')
	w.Must(interrupted.Process.Kill())
	_ = interrupted.Wait()
	w.Equal("the progress", line, "Migrated 100 of 250 objects\n")
	w.Equal("whether it trimmed too early", w.inEtcd("v1") > 0 && w.storedVersions() != both, false)

	w.Contains(w.Plugin(0, "", "crd", "migrate", w.name), "Checked 250 of 250", "status.storedVersions is now [v2]")
	w.Equal("what etcd holds", []int{w.inEtcd("v1"), w.inEtcd("v2")}, []int{0, count})
	w.Equal("the stored versions", w.storedVersions(), `["v2"]`)
	w.Equal("a field", w.Kubectl("", "get", w.name+"/w249", "-o", "jsonpath={.spec.size}"), "249")
	w.Contains(w.Plugin(0, "", "crd", "migrate", w.name), "already")
}

func TestMigrateStopsWhileTheConversionWebhookIsDown(t *testing.T) {
	w := newWidgets(t, 3)
	w.store("v2")
	conversion := func(value string) {
		w.Kubectl("", "patch", "crd/"+w.name, "--type=json", `--patch=[{"op":"replace","path":"/spec/conversion","value":`+value+`}]`)
	}
	conversion(`{"strategy":"Webhook","webhook":{"conversionReviewVersions":["v1"],"clientConfig":{"url":"https://127.0.0.1:1"}}}`)
	defer conversion(`{"strategy":"None"}`)
	w.Eventually(func() error {
		_, err := Bed.Kubectl(t.Context(), "", "get", "-n", w.Name, "widgets.v2."+w.group+"/w1")
		return Differ("whether a read fails", err != nil, true)
	})
	w.Contains(w.Plugin(2, "", "crd", "migrate", w.name), "the conversion webhook of "+w.name+" does not work")
	w.Equal("the stored versions", w.storedVersions(), `["v1","v2"]`)
}

func TestMigrateStopsAtAnObjectThatHasOutlivedItsNamespace(t *testing.T) {
	w := newWidgets(t, 2)
	w.store("v2")
	w.Kubectl("", "patch", w.name+"/w1", "--type=merge", `--patch={"metadata": {"finalizers": ["example.com/hold"]}}`)
	w.Kubectl("", "delete", "namespace", w.Name, "--wait=false")
	w.Kubectl("", "wait", w.name+"/w1", "--for=jsonpath={.metadata.deletionTimestamp}")
	w.Eventually(func() error {
		// This is how people force a stuck namespace away.
		bare := `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "` + w.Name + `"}}`
		_, _ = Bed.Kubectl(t.Context(), bare, "replace", "--raw", "/api/v1/namespaces/"+w.Name+"/finalize", "-f", "-")
		output, _ := w.TryPlugin("", "crd", "migrate", w.name, "--dry-run")
		return Differ("whether a dry run names it in "+output, strings.Contains(output, w.Name+"/w1: namespaces"), true)
	})
	w.Contains(w.Plugin(2, "", "crd", "migrate", w.name), "objects cannot be rewritten", w.Name+"/w1")
	w.Equal("the stored versions", w.storedVersions(), `["v1","v2"]`)

	w.Kubectl("", "create", "namespace", w.Name)
	w.Contains(w.Plugin(0, "", "crd", "migrate", w.name), "status.storedVersions is now [v2]")
	w.Kubectl("", "patch", w.name+"/w1", "--type=merge", `--patch={"metadata": {"finalizers": null}}`)
}

func TestDiffNamesTheStoredObjectsThatSuffer(t *testing.T) {
	w := newWidgets(t, 3)
	w.Create(w.widget("red", "{size: 0, colour: red}"))
	old := filepath.Join(t.TempDir(), "old.yaml")
	w.Must(os.WriteFile(old, []byte(w.definition("v1", sizeAndColour)), 0o644))
	output := squeeze(w.Plugin(1, w.definition("v1", "size: {type: integer, maximum: 1}"), "crd", "diff", old, "-", "--live"))
	w.Contains(output, w.Name+"/red would lose spec.colour", w.Name+"/w2 would be rejected: spec.size")
	w.Equal("whether a fitting object is named", strings.Contains(output, "/w1"), false)
}
