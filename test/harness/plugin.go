//go:build linux

package harness

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// TryPlugin runs kubectl restate in the test's namespace, and returns what it printed and its exit code.
func (w *World) TryPlugin(stdin string, args ...string) (output string, code int) {
	command := Bed.Command(w.Context(), "kubectl", append([]string{"restate", "-n", w.Name}, args...)...)
	command.Stdin = strings.NewReader(stdin)
	printed, _ := command.CombinedOutput()
	return string(printed), command.ProcessState.ExitCode()
}

// Plugin is TryPlugin for a run that must exit with a code.
func (w *World) Plugin(code int, stdin string, args ...string) string {
	w.Helper()
	output, exited := w.TryPlugin(stdin, args...)
	if exited != code {
		w.Fatalf("kubectl restate %s exited with %d, and not %d:\n%s", strings.Join(args, " "), exited, code, output)
	}
	return output
}

// YAML joins objects into one file's text.
func (w *World) YAML(objects ...*unstructured.Unstructured) (text string) {
	w.Helper()
	for _, object := range objects {
		document, err := yaml.Marshal(object)
		w.Must(err)
		text += "---\n" + string(document)
	}
	return text
}

// Objects reads a file's text.
func (w *World) Objects(text string) []*unstructured.Unstructured {
	w.Helper()
	objects, err := utils.ReadObjects(strings.NewReader(text))
	w.Must(err)
	return objects
}

// ReadFile returns a file's text.
func (w *World) ReadFile(parts ...string) string {
	w.Helper()
	data, err := os.ReadFile(filepath.Join(parts...))
	w.Must(err)
	return string(data)
}
