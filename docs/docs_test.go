// Package docs checks the manual against the code.
package docs

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func matches(t *testing.T, path, pattern string) []string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
		found = append(found, string(match[1]))
	}
	return found
}

func TestEveryReasonAndMetricIsExplained(t *testing.T) {
	for _, test := range []struct{ source, pattern, prefix, page string }{
		{"../api/meta/reasons.go", `Reason = "(\w+)"`, "", "reasons.md"},
		{"../internal/metrics/metrics.go", `(?:prefix \+ |counter\(|gauge\(|describe\()"(\w+)"`, "restate_operator_", "operator.md"},
	} {
		names, explained := matches(t, test.source, test.pattern), matches(t, test.page, "`(\\w+)`")
		if len(names) == 0 {
			t.Errorf("%s declares nothing", test.source)
		}
		for _, name := range names {
			if !slices.Contains(explained, test.prefix+name) {
				t.Errorf("%s lacks %s", test.page, name)
			}
		}
	}
}

func anchors(t *testing.T, page string) []string {
	t.Helper()
	headings := matches(t, page, `(?m)^#+ (.+)`)
	for i, heading := range headings {
		headings[i] = strings.ReplaceAll(regexp.MustCompile(`[^-\w ]`).ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
	}
	return headings
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, page := range pages("*.md", "*/*.md", "../*.md") {
		for _, link := range matches(t, page, `\]\(([^):]+)\)`) {
			file, anchor, _ := strings.Cut(link, "#")
			target := filepath.Join(filepath.Dir(page), cmp.Or(file, filepath.Base(page)))
			if _, err := os.Stat(target); err != nil || (anchor != "" && !slices.Contains(anchors(t, target), anchor)) {
				t.Errorf("%s links to %s", page, link)
			}
		}
	}
}

func pages(patterns ...string) (all []string) {
	for _, pattern := range patterns {
		found, _ := filepath.Glob(pattern)
		all = append(all, found...)
	}
	return all
}

func TestTheIndexHasEveryPage(t *testing.T) {
	linked := matches(t, "README.md", `\]\(([^)#]+)`)
	for _, page := range pages("*.md", "*/*.md") {
		if page != "README.md" && !slices.Contains(linked, page) {
			t.Errorf("the index lacks %s", page)
		}
	}
}
