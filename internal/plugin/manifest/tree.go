package manifest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// Tree is what one argument names: a path on disk, or in a git revision.
type Tree struct {
	// Path is absolute and has no symbolic link, or is Stdin.
	Path string
	// IsMissing is true if only the other side of a comparison has the path.
	IsMissing bool
	// Root is the top of the repository, or "" if that is not known.
	Root string
	// Ceiling is the highest folder that can be the top of the repository.
	Ceiling string
	// Remotes are the URLs of the git repository.
	Remotes []string
	// Submodules holds the commit of each git submodule, by its path from Root. A revision has none of their files.
	Submodules map[string]string

	revision string
	// scratch is the temporary folder into which the revision is checked out.
	scratch string
	// gitIgnored holds the files and folders that are on disk, and would not be committed.
	gitIgnored map[string]bool
	stdin      io.Reader
	contents   map[string]content
}

// Open opens a path, REVISION:PATH, or the working directory at a git revision.
func Open(ctx context.Context, argument string, stdin io.Reader) (*Tree, error) {
	s := sideOf(argument)
	if s.revision == argument && !isRevision(ctx, argument) {
		s = side{path: argument}
	}
	return s.open(ctx, stdin, false)
}

// OpenPair opens the two sides of a comparison. Each is a path, REVISION:PATH, or a git revision alone, which takes
// the other side's path. Beside a revision, one side may lack the path.
func OpenPair(ctx context.Context, before, after string, stdin io.Reader) (old, updated *Tree, err error) {
	if before == Stdin && after == Stdin {
		return nil, nil, errors.New("only one side can be standard input")
	}
	first, second := sideOf(before), sideOf(after)
	first = first.beside(ctx, second, before)
	second = second.beside(ctx, first, after)
	if first.path == "" && second.path != Stdin {
		first.path = second.path
	} else if second.path == "" && first.path != Stdin {
		second.path = first.path
	}

	hasRevision := first.revision != "" || second.revision != ""
	if old, err = first.open(ctx, stdin, hasRevision); err != nil {
		return nil, nil, err
	}
	updated, err = second.open(ctx, stdin, hasRevision)
	if err == nil && old.IsMissing && updated.IsMissing {
		updated.Close()
		err = fmt.Errorf("%s and %s: there is no such path on either side", before, after)
	}
	if err != nil {
		old.Close()
		return nil, nil, err
	}
	if !hasRevision && old.Root == updated.Root {
		areCopies(old, updated)
	}
	return old, updated, nil
}

// areCopies notes that two paths are not in git repositories of their own. Each may be within a copy of one, which
// then begins where their names differ.
func areCopies(a, b *Tree) {
	if a.Root == "" && a.Path != b.Path {
		a.Ceiling, b.Ceiling = a.Folder(), b.Folder()
		for a.Ceiling != b.Ceiling && filepath.Base(a.Ceiling) == filepath.Base(b.Ceiling) {
			a.Ceiling, b.Ceiling = filepath.Dir(a.Ceiling), filepath.Dir(b.Ceiling)
		}
	}
	a.Root, b.Root, a.Submodules, b.Submodules = "", "", nil, nil
}

// Empty returns a tree that lacks the same path.
func (t *Tree) Empty() *Tree {
	return &Tree{Path: t.Folder(), IsMissing: true, contents: map[string]content{}}
}

// Close removes the checkout of a revision.
func (t *Tree) Close() {
	if t.scratch != "" {
		_ = os.RemoveAll(t.scratch) // It is in the system's temporary folder.
	}
}

// Folder returns the path if it is a folder, and otherwise the folder that it is in.
func (t *Tree) Folder() string {
	switch {
	case t.Path == Stdin:
		return workingDirectory()
	case t.IsMissing, IsFolder(t.Path):
		return t.Path
	}
	return filepath.Dir(t.Path)
}

// Name returns what a file is called in messages.
func (t *Tree) Name(path string) string {
	if t.revision != "" {
		return t.revision + ":" + strings.TrimPrefix(path, t.Root+string(filepath.Separator))
	}
	return strings.TrimPrefix(path, workingDirectory()+string(filepath.Separator))
}

type side struct{ revision, path string }

func sideOf(argument string) side {
	_, err := os.Stat(argument)
	if err == nil || argument == Stdin {
		return side{path: argument}
	}
	revision, path, _ := strings.Cut(argument, ":")
	return side{revision: revision, path: path}
}

// beside takes an argument for a path that a commit has deleted, if it is no revision and the other side is one.
func (s side) beside(ctx context.Context, other side, argument string) side {
	if s.revision == argument && other.revision != "" && !isRevision(ctx, argument) && isRevision(ctx, other.revision) {
		return side{path: argument}
	}
	return s
}

func (s side) open(ctx context.Context, stdin io.Reader, besideRevision bool) (*Tree, error) {
	t := &Tree{Path: Stdin, revision: s.revision, stdin: stdin, contents: map[string]content{}}
	if s.path != Stdin {
		t.Path = s.path
		if !filepath.IsAbs(t.Path) {
			t.Path = filepath.Join(workingDirectory(), t.Path)
		}
		t.Path = withoutLinks(t.Path)
	}
	if s.revision != "" {
		if err := t.checkOut(ctx); err != nil {
			t.Close()
			return nil, err
		}
	}
	if _, err := os.Stat(t.Path); t.Path != Stdin && errors.Is(err, fs.ErrNotExist) {
		if t.IsMissing = true; !besideRevision {
			t.Close()
			return nil, fmt.Errorf("%s: %w", t.Name(t.Path), fs.ErrNotExist)
		}
	}
	if s.revision == "" {
		t.findRepository(ctx, besideRevision)
	}
	return t, nil
}
