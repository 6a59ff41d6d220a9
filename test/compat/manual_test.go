//go:build linux

package compat

import (
	"regexp"
	"strings"

	. "github.com/restate-gitops/restate-operator/test/harness"
	"github.com/restate-gitops/restate-operator/test/release"
)

var quoted = regexp.MustCompile("`([^`]+)`")

// manualTable returns the cells of a table in the release's manual, for each row that begins with a quoted name.
func manualTable(w *World, heading string) [][]string {
	w.Helper()
	_, section, _ := strings.Cut(w.ReadFile(release.Path("docs", "operator.md")), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	var rows [][]string
	for line := range strings.Lines(section) {
		if strings.HasPrefix(line, "| `") {
			rows = append(rows, strings.Split(line, "|")[1:])
		}
	}
	return rows
}

// quotedIn returns the names that a cell has in backticks.
func quotedIn(cell string) []string {
	var names []string
	for _, match := range quoted.FindAllStringSubmatch(cell, -1) {
		names = append(names, match[1])
	}
	return names
}
