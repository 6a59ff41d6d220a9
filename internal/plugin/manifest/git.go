package manifest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// ReadPair reads the two sides of a comparison. Each is a path, REVISION:PATH, or a git revision
// alone, which takes the other side's path. If the path does not exist in a revision, that side is empty. It is
// an error if that is so for both sides.
func ReadPair(ctx context.Context, before, after string, stdin io.Reader) (old, updated []Document, err error) {
	if before == Stdin && after == Stdin {
		return nil, nil, errors.New("only one side can be standard input")
	}
	sides := []side{sideOf(before), sideOf(after)}
	var documents [2][]Document
	oneIsMissing := false
	for i, s := range sides {
		other := sides[1-i]
		if s.path == "" && other.path != Stdin {
			s.path = other.path
		}
		documents[i], err = s.read(ctx, stdin)
		if errors.Is(err, errNotInRevision) && !oneIsMissing {
			oneIsMissing = true
			continue
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return documents[0], documents[1], nil
}

// ReadSide reads a path, REVISION:PATH, or the working directory at a git revision.
func ReadSide(ctx context.Context, argument string, stdin io.Reader) ([]Document, error) {
	return sideOf(argument).read(ctx, stdin)
}

var errNotInRevision = errors.New("the revision has no such path")

type side struct{ revision, path string }

func sideOf(argument string) side {
	_, err := os.Stat(argument)
	if err == nil || argument == Stdin {
		return side{path: argument}
	}
	revision, path, _ := strings.Cut(argument, ":")
	return side{revision: revision, path: path}
}

// read returns the side's objects. For a revision it checks the whole tree out into a temporary directory, since a
// kustomization can refer to any file in the repository.
func (s side) read(ctx context.Context, stdin io.Reader) ([]Document, error) {
	if s.revision == "" {
		return Read(s.path, stdin)
	}
	scratch, err := os.MkdirTemp("", "kubectl-restate")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	scratch, err = filepath.EvalSymlinks(scratch)
	if err != nil {
		return nil, err
	}
	git := func(args ...string) (string, error) {
		var stderr bytes.Buffer
		//nolint:gosec // No shell runs, and the revision cannot be an option.
		command := exec.CommandContext(ctx, "git", args...)
		command.Env = append(os.Environ(), "GIT_INDEX_FILE="+filepath.Join(scratch, "index"))
		command.Stderr = &stderr
		output, err := command.Output()
		if err != nil {
			return "", fmt.Errorf("git: %w: %s", err, bytes.TrimSpace(stderr.Bytes()))
		}
		return strings.TrimRight(string(output), "\r\n"), nil
	}

	id, err := git("rev-parse", "--verify", "--end-of-options", s.revision+"^{tree}")
	if err != nil {
		return nil, fmt.Errorf("%s is neither a path nor a git revision (%w)", s.revision, err)
	}
	top, err := git("rev-parse", "--show-toplevel")
	if err != nil {
		return nil, err
	}
	inside, err := s.within(top)
	if err != nil {
		return nil, err
	}
	root := filepath.Join(scratch, "tree") + string(filepath.Separator)
	for _, args := range [][]string{{"read-tree", id}, {"checkout-index", "--all", "--prefix=" + root}} {
		if _, err := git(append([]string{"-C", top}, args...)...); err != nil {
			return nil, err
		}
	}
	_, err = os.Stat(root + inside)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s:%s: %w", s.revision, s.path, errNotInRevision)
	}
	nameInRevision := func(path string) string { return s.revision + ":" + strings.TrimPrefix(path, root) }
	return tree{name: nameInRevision}.read(root + inside)
}

// within returns the side's path from the top of the repository.
func (s side) within(top string) (string, error) {
	path := s.path
	if !filepath.IsAbs(path) {
		here, err := os.Getwd()
		if err != nil {
			return "", err
		}
		here, _ = filepath.EvalSymlinks(here)
		path = filepath.Join(here, path)
	}
	inside, err := filepath.Rel(filepath.FromSlash(top), path)
	if err != nil || !filepath.IsLocal(inside) {
		return "", fmt.Errorf("%s is outside the git repository %s", s.path, top)
	}
	return inside, nil
}
