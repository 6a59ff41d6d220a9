package main

import (
	"bytes"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// These tests run the built program, with no cluster. Those in test/plugin have one.
var program string

func TestMain(m *testing.M) {
	folder, err := os.MkdirTemp("", "plugin")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)
	program = filepath.Join(folder, "kubectl-restate")
	build := exec.Command("go", "build", "-o", program, ".")
	// The race detector turns cgo on for the tests, but the plugin is released without it.
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	output, err := build.CombinedOutput()
	if err != nil {
		log.Panicf("%v: %s", err, output)
	}
	m.Run()
}

// workspace is a folder in which the program runs.
type workspace struct {
	testing.TB
	folder, stdin string
}

func workspaceWith(t testing.TB, files map[string]string) *workspace {
	t.Helper()
	w := &workspace{TB: t, folder: t.TempDir()}
	w.write(files)
	return w
}

func (w *workspace) write(files map[string]string) {
	w.Helper()
	for name, content := range files {
		path := filepath.Join(w.folder, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			w.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			w.Fatal(err)
		}
	}
}

func (w *workspace) exec(code int, words ...string) string {
	w.Helper()
	var output bytes.Buffer
	command := exec.Command(words[0], words[1:]...)
	command.Dir, command.Stdin, command.Stdout, command.Stderr = w.folder, strings.NewReader(w.stdin), &output, &output
	command.Env = append(os.Environ(), "KUBECONFIG="+filepath.Join(w.folder, "none"), "KUBERNETES_SERVICE_HOST=", "GIT_CONFIG_GLOBAL="+os.DevNull)
	if err := command.Run(); command.ProcessState.ExitCode() != code {
		w.Fatalf("%s ended with %v, and not with %d:\n%s", words, err, code, &output)
	}
	return output.String()
}

// run fails the test unless the program exits with a code, and prints all the parts.
func (w *workspace) run(code int, args string, parts ...string) string {
	w.Helper()
	output := w.exec(code, append([]string{program}, strings.Fields(args)...)...)
	for _, part := range parts {
		if !strings.Contains(output, part) {
			w.Errorf("%q is missing from the output of %s:\n%s", part, args, output)
		}
	}
	return output
}

func (w *workspace) commit() {
	w.Helper()
	w.exec(0, "git", "init", "--quiet", "--initial-branch=main")
	w.exec(0, "git", "add", ".")
	w.exec(0, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--quiet", "--message=manifests")
}

const (
	cluster = `apiVersion: restate.dev/v1
kind: RestateCluster
metadata:
  name: prod
spec:
  compute:
    image: restatedev/restate:1.8.1
    replicas: 3
  storage:
    storageRequestBytes: 1073741824
`
	deployment = `apiVersion: restate.dev/v1beta1
kind: RestateDeployment
metadata:
  name: greeter
spec:
  restate:
    register:
      cluster: prod
  template:
    spec:
      containers:
        - name: app
          image: greeter:1
`
)

func TestMistakesOfUsageCannotRun(t *testing.T) {
	w := workspaceWith(t, map[string]string{"a.yaml": cluster})
	w.run(2, "stat", "unknown command")
	w.run(2, "crd dif", "unknown command")
	w.run(2, "render", "the usage is kubectl restate render PATH")
	w.run(2, "render a.yaml -o xml", "must be one of yaml, json")
	w.run(2, "render b.yaml", "b.yaml: file does not exist")
	w.run(2, "plan a.yaml", "give OLD and NEW")
	w.run(2, "plan a.yaml a.yaml --fail-on restarts", `"restarts"`)
	w.run(2, "plan - -", "only one side")
	w.run(2, "plan b.yaml a.yaml", "neither a path nor a git revision")
	w.run(2, "crd diff a.yaml a.yaml", "neither side holds")
	w.run(2, "replace-node prod", "the usage is kubectl restate replace-node CLUSTER NODE")
	w.run(2, "replace-node prod first", `"first" is no node`)
	w.run(2, "backup", "the usage is kubectl restate backup CLUSTER")
	w.run(2, "backup export", "the usage is kubectl restate backup export NAME")
	w.run(2, "why greeter", "is not KIND/NAME")
}

func TestEveryCommandHasAnExampleAndIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/plugin.md")
	if err != nil {
		t.Fatal(err)
	}
	w := workspaceWith(t, nil)
	for commands := newRoot().Commands(); len(commands) > 0; commands = append(commands[1:], commands[0].Commands()...) {
		if path := commands[0].CommandPath(); !commands[0].Hidden && (!commands[0].HasSubCommands() || commands[0].HasExample()) {
			name := strings.TrimPrefix(path, "kubectl restate ")
			w.run(0, name+" --help", "Examples:\n", path, "--context")
			if !bytes.Contains(manual, []byte("| `"+name)) {
				t.Errorf("docs/plugin.md lacks %s", name)
			}
		}
	}
}

func TestCompletion(t *testing.T) {
	w := workspaceWith(t, nil)
	w.run(0, "completion bash", "__complete")
	link := filepath.Join(w.folder, "kubectl_complete-restate")
	if err := os.Symlink(program, link); err != nil {
		t.Fatal(err)
	}
	if choices := w.exec(0, link, "why", ""); !strings.Contains(choices, "restatedeployment/") {
		t.Error(choices)
	}
}
