package sim

import (
	"strings"
	"testing"
)

func TestAStoryShrinksToTheEventsThatMatter(t *testing.T) {
	spell := func(events story) (letters string) {
		for _, e := range events {
			letters += e.text
		}
		return letters
	}
	var alphabet story
	for letter := 'a'; letter <= 'z'; letter++ {
		alphabet = append(alphabet, describe("%c", letter))
	}

	for want, fails := range map[string]func(letters string) bool{
		"":   func(string) bool { return true },
		"z":  func(letters string) bool { return strings.Contains(letters, "z") },
		"cr": func(letters string) bool { return strings.Contains(letters, "c") && strings.Contains(letters, "r") },
		// Here x matters only while b is there, so it takes a second round to drop it.
		"m": func(letters string) bool {
			return strings.Contains(letters, "m") && (strings.Contains(letters, "x") || !strings.Contains(letters, "b"))
		},
	} {
		got := spell(shrink(alphabet, func(candidate story) bool { return fails(spell(candidate)) }))
		if got != want {
			t.Errorf("the story shrinks to %q, want %q", got, want)
		}
	}
}
