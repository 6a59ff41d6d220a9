package crddiff

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"unicode"
	"unicode/utf8"
)

// A pattern is a finite automaton, and so is a pair of patterns. Walking the pair's states either reaches a text
// that only one of them matches, or proves that there is none.

// stepLimit bounds the work of one search, since a pair of patterns can have exponentially many states.
const stepLimit = 500_000

// finding is the outcome of a search for a value.
type finding int

const (
	found finding = iota
	// none means that no such value exists.
	none
	// undecided means that the search gave up.
	undecided
)

// textSearch asks for a text that matches one pattern, does not match another, and has a length in a range.
type textSearch struct {
	matching, notMatching string
	shortest, longest     int64
}

// matchesNothing is a pattern for notMatching that excludes no text.
const matchesNothing = `[^\x00-\x{10FFFF}]`

func (s textSearch) describes(text string) bool {
	isWanted, _ := regexp.MatchString(s.matching, text)
	isUnwanted, _ := regexp.MatchString(s.notMatching, text)
	length := int64(utf8.RuneCountInString(text))
	return isWanted && !isUnwanted && s.shortest <= length && length <= s.longest
}

// run returns one of the shortest such texts.
func (s textSearch) run() (string, finding) {
	wanted, wantedErr := compile(s.matching)
	unwanted, unwantedErr := compile(s.notMatching)
	if wantedErr != nil || unwantedErr != nil {
		return "", undecided
	}
	type state struct {
		text             []rune
		wanted, unwanted position
	}
	letters := alphabet(wanted.program, unwanted.program)
	seen := map[string]bool{}
	steps := 0
	for queue := []state{{wanted: wanted, unwanted: unwanted}}; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		length := int64(len(at.text))
		if length > s.longest {
			break
		}
		if length >= s.shortest && at.wanted.matchesHere() && !at.unwanted.matchesHere() {
			return string(at.text), found
		}
		for _, letter := range letters {
			next := state{wanted: at.wanted.after(letter), unwanted: at.unwanted.after(letter)}
			// Once a text is long enough, its length no longer tells it apart from another.
			key := fmt.Sprint(next.wanted, next.unwanted, min(length+1, s.shortest))
			if !seen[key] {
				seen[key] = true
				next.text = append(slices.Clip(at.text), letter)
				queue = append(queue, next)
			}
		}
		steps += len(letters) + len(at.text)
		if steps > stepLimit {
			return "", undecided
		}
	}
	return "", none
}

// position is how far a pattern has got in a text.
type position struct {
	program *syntax.Prog
	// pending are the instructions that come next, in order.
	pending []uint32
	// previous stands for the last letter, as far as ^ and \b can tell letters apart.
	previous rune
	// hasMatched stays true, because a pattern may match any part of a text.
	hasMatched bool
}

// edge stands for the letter before the start of a text, and for the one after its end.
const edge = -1

func (p position) String() string { return fmt.Sprint(p.pending, p.previous, p.hasMatched) }

func compile(pattern string) (position, error) {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return position{}, err
	}
	program, err := syntax.Compile(parsed.Simplify())
	return position{program: program, previous: edge}, err
}

func (p position) matchesHere() bool { return p.after(edge).hasMatched }

func (p position) after(letter rune) position {
	next := position{program: p.program, previous: ' '}
	if p.hasMatched {
		return p
	}
	if syntax.IsWordChar(letter) {
		next.previous = 'a'
	} else if letter == '\n' {
		next.previous = letter
	}
	visited := map[uint32]bool{}
	// A match can begin at any letter.
	stack := append([]uint32{uint32(p.program.Start)}, p.pending...) //nolint:gosec // It is an index.
	for len(stack) > 0 {
		index := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		if visited[index] {
			continue
		}
		visited[index] = true
		switch instruction := &p.program.Inst[index]; instruction.Op {
		case syntax.InstMatch:
			return position{hasMatched: true}
		case syntax.InstFail:
		case syntax.InstAlt, syntax.InstAltMatch:
			stack = append(stack, instruction.Out, instruction.Arg)
		case syntax.InstCapture, syntax.InstNop:
			stack = append(stack, instruction.Out)
		case syntax.InstEmptyWidth:
			if instruction.MatchEmptyWidth(p.previous, letter) {
				stack = append(stack, instruction.Out)
			}
		default:
			if instruction.MatchRune(letter) {
				next.pending = append(next.pending, instruction.Out)
			}
		}
	}
	slices.Sort(next.pending)
	next.pending = slices.Compact(next.pending)
	return next
}

// alphabet returns a letter of each range that the programs treat alike. Those that read best come first.
func alphabet(programs ...*syntax.Prog) []rune {
	letters := []rune{'a', '0', 'A', '-', '_', '\n'}
	for _, program := range programs {
		for _, instruction := range program.Inst {
			for _, bound := range instruction.Rune {
				folded := unicode.SimpleFold(bound)
				letters = append(letters, bound-1, bound, bound+1, folded, unicode.SimpleFold(folded))
			}
		}
	}
	signatures := map[string]bool{}
	return slices.DeleteFunc(letters, func(letter rune) bool {
		signature := fmt.Sprint(syntax.IsWordChar(letter), letter == '\n')
		for _, program := range programs {
			for _, instruction := range program.Inst {
				signature += fmt.Sprint(instruction.MatchRune(letter))[:1]
			}
		}
		if !utf8.ValidRune(letter) || signatures[signature] {
			return true
		}
		signatures[signature] = true
		return false
	})
}
