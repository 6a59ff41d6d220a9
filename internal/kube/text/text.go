// Package text holds helpers for messages.
package text

import "strings"

// Cut shortens text to at most limit bytes of valid UTF-8, and marks the cut.
func Cut(text string, limit int) string {
	const mark = "..."
	text = strings.ToValidUTF8(text, "?")
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(mark)], "") + mark
}
