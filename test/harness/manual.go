//go:build linux

package harness

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/restate-gitops/restate-operator/test/bed"
)

// HelloImage runs the Go service of the manual's first pages.
const HelloImage = "registry.example.com/team/hello:1"

// Commands returns the sh blocks of a page in docs, as one script. A heading, if it is not empty, picks one section.
// Commands that need the outside world stand in console blocks.
func (w *World) Commands(page, heading string) string {
	w.Helper()
	text := w.ReadFile(bed.Path("docs", page))
	if heading != "" {
		_, text, _ = strings.Cut(text, "# "+heading+"\n")
		text, _, _ = strings.Cut(text, "\n##")
	}
	var script string
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(text, -1) {
		script += block[1]
	}
	if script == "" {
		w.Fatalf("%s has no commands under %q", page, heading)
	}
	return script
}

// RunScript runs commands in a folder until one fails, and returns what they have printed. Each variable is NAME=value.
func (w *World) RunScript(folder, script string, variables ...string) string {
	w.Helper()
	// A page of getting started holds a whole installation.
	return w.RunScriptWithin(5*Timeout, folder, script, variables...)
}

// RunScriptWithin is RunScript with a limit on the time.
func (w *World) RunScriptWithin(limit time.Duration, folder, script string, variables ...string) string {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), limit)
	defer cancel()
	command := Bed.Command(ctx, "bash", "-e", "-o", "pipefail", "-c", script)
	command.Dir, command.WaitDelay, command.Env = folder, time.Second, append(command.Env, variables...)
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	output, err := command.CombinedOutput()
	if err != nil {
		if command.Process != nil {
			// A port-forward in the background would keep its port from the next test.
			_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
		}
		w.Fatalf("these commands have failed: %v\n%s\nThey have printed:\n%s", err, script, output)
	}
	return string(output)
}

// ContainsInOrder fails unless each part comes after the one before it.
func (w *World) ContainsInOrder(text string, parts ...string) {
	w.Helper()
	rest := text
	for i, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			w.Fatalf("%q does not follow %q in:\n%s", part, parts[:i], text)
		}
	}
}

// Checkout returns a folder with what the manual's commands use of this repository after make push.
// test/gitops tests make push itself.
func (w *World) Checkout() string {
	w.Helper()
	folder := w.WriteFiles(w.TempDir(), map[string]string{
		"dist/crds.yaml":     w.Output("kustomize", "build", bed.Path("kustomize", "crds")),
		"dist/operator.yaml": w.Output("kustomize", "build", bed.Path("kustomize", "operator")),
	})
	w.Must(os.CopyFS(filepath.Join(folder, "dist", "kustomize"), os.DirFS(bed.Path("kustomize"))))
	w.Must(os.Symlink(bed.Path("docs"), filepath.Join(folder, "docs")))
	return folder
}
