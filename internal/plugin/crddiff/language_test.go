package crddiff

import (
	"math"
	"testing"
)

func TestASearchFindsAShortestTextOrProvesThatThereIsNone(t *testing.T) {
	const unbounded = math.MaxInt64
	for _, test := range []struct {
		search  textSearch
		text    string
		outcome finding
	}{
		{textSearch{`^[a-z]{2}$`, `^[0-9]{4}$`, 0, unbounded}, "aa", found},
		{textSearch{`^[a-z]+$`, `^[a-z0-9]*$`, 0, unbounded}, "", none},
		{textSearch{`^(a|b)*$`, `^(a*b*)*$`, 0, unbounded}, "", none},
		{textSearch{``, `.*`, 0, unbounded}, "", none},
		{textSearch{``, `^.*$`, 0, unbounded}, "\n", found},
		{textSearch{`ab`, `b`, 0, unbounded}, "", none},
		{textSearch{`ab`, `^ab`, 0, unbounded}, "aab", found},
		{textSearch{`^(?i)k$`, `^[kK]$`, 0, unbounded}, "\u212a", found},
		{textSearch{`\bid\b`, `^id$`, 0, unbounded}, "-id", found},
		{textSearch{`^a+$`, `^a{1,63}$`, 0, 63}, "", none},
		{textSearch{`^a+$`, matchesNothing, 3, unbounded}, "aaa", found},
		{textSearch{`^a{2}$`, matchesNothing, 3, unbounded}, "", none},
		{textSearch{`^[ab]*a[ab]{30}$`, `^[ab]+$`, 0, unbounded}, "", undecided},
		{textSearch{`(`, `a`, 0, unbounded}, "", undecided},
	} {
		if text, outcome := test.search.run(); text != test.text || outcome != test.outcome {
			t.Errorf("%+v gives %q and %d, and not %q and %d", test.search, text, outcome, test.text, test.outcome)
		}
	}
}

// FuzzASearchAgreesWithRegexp holds the automaton to Go's regexp, with which the API server checks patterns.
func FuzzASearchAgreesWithRegexp(f *testing.F) {
	f.Add(`^[a-z]+$`, `^[a-y]*$`, "z")
	f.Add(`(?m)^a$`, `\Ba`, "b\na")
	f.Add(`(?i)ab?`, `[aA]`, "Ab")
	f.Fuzz(func(t *testing.T, matching, notMatching, sample string) {
		search := textSearch{matching: matching, notMatching: notMatching, longest: math.MaxInt64}
		text, outcome := search.run()
		if outcome == found && !search.describes(text) {
			t.Errorf("%+v found %q", search, text)
		}
		if outcome == none && search.describes(sample) {
			t.Errorf("%+v missed %q", search, sample)
		}
	})
}
