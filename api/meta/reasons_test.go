package meta

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
)

func inspect(t *testing.T, path string, visit func(ast.Node) bool) {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	ast.Inspect(file, visit)
}

// makesUp reports whether code builds a result or a condition for a test's input, which produces no reason.
func makesUp(node ast.Node) bool {
	switch node := node.(type) {
	case *ast.CallExpr:
		return qualifier(node.Fun) == "result"
	case *ast.CompositeLit:
		return qualifier(node.Type) == "kube"
	}
	return false
}

func qualifier(node ast.Node) string {
	if selector, isQualified := node.(*ast.SelectorExpr); isQualified {
		if name, isName := selector.X.(*ast.Ident); isName {
			return name.Name
		}
	}
	return ""
}

func TestEveryReasonIsExpectedByATest(t *testing.T) {
	expected := map[string]bool{}
	err := filepath.WalkDir("../..", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == ".tools":
			return filepath.SkipDir
		// That test lists reasons without producing any.
		case strings.HasSuffix(path, "_test.go") && entry.Name() != "why_next_test.go":
			inspect(t, path, func(node ast.Node) bool {
				if qualifier(node) == "meta" {
					expected[node.(*ast.SelectorExpr).Sel.Name] = true
				}
				return !makesUp(node)
			})
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	inspect(t, "reasons.go", func(node ast.Node) bool {
		if constant, isConstant := node.(*ast.ValueSpec); isConstant && !expected[constant.Names[0].Name] {
			t.Errorf("no test expects the operator to give the reason %s", constant.Names[0].Name)
		}
		return true
	})
}
