package manifest

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// git runs in a folder, with more variables.
func git(ctx context.Context, folder string, env []string, args ...string) (string, error) {
	var stderr bytes.Buffer
	//nolint:gosec // No shell runs, and a revision cannot be an option.
	command := exec.CommandContext(ctx, "git", args...)
	command.Dir, command.Env, command.Stderr = folder, append(os.Environ(), env...), &stderr
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("git: %w: %s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimRight(string(output), "\r\n"), nil
}

func treeOf(ctx context.Context, revision string) (id string, err error) {
	return git(ctx, "", nil, "rev-parse", "--verify", "--end-of-options", revision+"^{tree}")
}

func isRevision(ctx context.Context, revision string) bool {
	_, err := treeOf(ctx, revision)
	return err == nil
}

// repositoryAt returns the top of the git repository around a folder, and its URLs. It gives "" if there is none.
func repositoryAt(ctx context.Context, folder string) (top string, remotes []string) {
	top, err := git(ctx, folder, nil, "rev-parse", "--show-toplevel")
	if err != nil {
		return "", nil
	}
	settings, _ := git(ctx, folder, nil, "config", "--get-regexp", `^remote\..*\.url$`) // It fails if there is none.
	for line := range strings.Lines(settings) {
		_, url, _ := strings.Cut(strings.TrimSpace(line), " ")
		remotes = append(remotes, url)
	}
	return withoutLinks(filepath.FromSlash(top)), remotes
}

var gitlink = regexp.MustCompile(`^160000 (\w+) \d\t(.*)$`)

// submodulesIn reads the submodules from git's index.
func submodulesIn(ctx context.Context, top string, env []string) map[string]string {
	staged, _ := git(ctx, top, env, "ls-files", "-z", "--stage") // The same repository has just answered.
	submodules := map[string]string{}
	for line := range strings.SplitSeq(staged, "\x00") {
		if match := gitlink.FindStringSubmatch(line); match != nil {
			submodules[match[2]] = match[1]
		}
	}
	return submodules
}

// IsInSubmodule reports whether a path is a git submodule, or lies in one.
func (t *Tree) IsInSubmodule(path string) bool {
	for submodule := range t.Submodules {
		if IsWithin(path, filepath.Join(t.Root, submodule)) {
			return true
		}
	}
	return false
}

// findRepository is for a path on disk. Beside a revision, it hides what a commit would not hold.
func (t *Tree) findRepository(ctx context.Context, besideRevision bool) {
	folder := t.Folder()
	if t.IsMissing {
		folder = workingDirectory()
	}
	t.Root, t.Remotes = repositoryAt(ctx, folder)
	t.Ceiling = cmp.Or(t.Root, folder)
	if t.Root == "" && IsWithin(folder, workingDirectory()) {
		t.Ceiling = workingDirectory()
	}
	if t.Root == "" || !besideRevision {
		return
	}
	// If that fails, the files count as added, which hides no change.
	ignored, _ := git(ctx, t.Root, nil, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
	t.gitIgnored, t.Submodules = map[string]bool{}, submodulesIn(ctx, t.Root, nil)
	for submodule := range t.Submodules {
		ignored += "\x00" + submodule
	}
	for name := range strings.SplitSeq(ignored, "\x00") {
		if path := filepath.Join(t.Root, name); !IsWithin(t.Path, path) {
			t.gitIgnored[path] = true
		}
	}
}

// checkOut writes the whole revision into a temporary folder, since a kustomization can refer to any file in the
// repository. It moves Path there.
func (t *Tree) checkOut(ctx context.Context) error {
	id, err := treeOf(ctx, t.revision)
	if err != nil {
		return fmt.Errorf("%s is neither a path nor a git revision (%w)", t.revision, err)
	}
	top, remotes := repositoryAt(ctx, "")
	inside, err := filepath.Rel(top, t.Path)
	if err != nil || !filepath.IsLocal(inside) {
		return fmt.Errorf("%s is outside the git repository %s", t.Path, top)
	}
	if t.scratch, err = os.MkdirTemp("", "kubectl-restate"); err != nil {
		return err
	}
	root := filepath.Join(withoutLinks(t.scratch), "tree")
	// Git LFS would download its files.
	env := []string{"GIT_INDEX_FILE=" + filepath.Join(t.scratch, "index"), "GIT_LFS_SKIP_SMUDGE=1"}
	for _, args := range [][]string{{"read-tree", id}, {"checkout-index", "--all", "--prefix=" + root + "/"}} {
		if _, err := git(ctx, top, env, args...); err != nil {
			return err
		}
	}
	t.Submodules = submodulesIn(ctx, top, env)
	t.Root, t.Ceiling, t.Remotes, t.Path = root, root, remotes, withoutLinks(filepath.Join(root, inside))
	return nil
}
