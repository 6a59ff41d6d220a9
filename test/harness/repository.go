//go:build linux

package harness

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// TryOutput runs a program in a folder, and returns its standard output.
func (w *World) TryOutput(folder, program string, args ...string) (string, error) {
	command := Bed.Command(w.Context(), program, args...)
	var complaints strings.Builder
	command.Dir, command.Stderr = folder, &complaints
	output, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s%s", program, strings.Join(args, " "), err, output, complaints.String())
	}
	return string(output), err
}

// Output is TryOutput for a program that must succeed. It runs outside the checkout.
func (w *World) Output(program string, args ...string) string {
	w.Helper()
	output, err := w.TryOutput(Bed.Folder, program, args...)
	w.Must(err)
	return output
}

// WriteFiles writes files by their paths in a folder, and returns the folder.
func (w *World) WriteFiles(folder string, files map[string]string) string {
	w.Helper()
	for name, content := range files {
		path := filepath.Join(folder, name)
		w.Must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)))
	}
	return folder
}

// Repository is a git repository.
type Repository struct {
	*World
	Folder string
}

// NewRepository makes an empty repository. Its path is in lower case, as Argo CD writes a repository's URL.
func (w *World) NewRepository() Repository {
	w.Helper()
	r := Repository{w, filepath.Join(Bed.Folder, fmt.Sprint("repository-", names.Add(1)))}
	w.Must(os.Mkdir(r.Folder, 0o755))
	r.Git("init", "--initial-branch=main")
	return r
}

// Git runs git in the repository.
func (r Repository) Git(args ...string) string {
	r.Helper()
	settings := []string{"-C", r.Folder, "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"}
	return r.Output("git", append(settings, args...)...)
}

// Commit writes files, commits all changes, and returns the commit.
func (r Repository) Commit(files map[string]string) string {
	r.Helper()
	r.WriteFiles(r.Folder, files)
	r.Git("add", "--all")
	r.Git("commit", "--message=change")
	return r.Head()
}

// Head returns the last commit.
func (r Repository) Head() string {
	r.Helper()
	return strings.TrimSpace(r.Git("rev-parse", "HEAD"))
}
