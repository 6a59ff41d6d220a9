package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
)

// included matches a block of a page that is a copy of a file, with the comment before it that names the file.
var included = regexp.MustCompile("(?ms)^(<!-- include (\\S+) -->\n```\\w*\n).*?^```$")

// includes keeps the manifests and programs in the manual equal to the examples, which the tests run.
func includes(_ string, out files) error {
	top, _ := filepath.Glob("docs/*.md")
	nested, _ := filepath.Glob("docs/getting-started/*.md")
	for _, page := range append(top, nested...) {
		text, err := os.ReadFile(page)
		if err != nil {
			return err
		}
		out[page] = included.ReplaceAllFunc(text, func(block []byte) []byte {
			parts := included.FindSubmatch(block)
			content, readErr := os.ReadFile(filepath.Join(filepath.Dir(page), string(parts[2])))
			if readErr != nil {
				err = fmt.Errorf("%s: %w", page, readErr)
			}
			return fmt.Appendf(nil, "%s%s```", parts[1], content)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
