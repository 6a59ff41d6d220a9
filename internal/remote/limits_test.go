package remote

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"text/template"
	"time"
)

// compiledTemplate returns a template named "test", and the scope of the cart to render it in.
func compiledTemplate(t *testing.T, source string) (Template, Scope) {
	t.Helper()
	compiled := Template{source: source}
	if err := compiled.compile("test", nil); err != nil {
		t.Fatal(err)
	}
	return compiled, new(Spec).Scope(cart(t).Object, Process{}, friday)
}

func TestTemplateWithoutOutputEndsAtTheTimeLimit(t *testing.T) {
	const step = `{{ $_ := toLower "" }}`
	for name, source := range map[string]string{
		"a loop":                `{{ range 100 }}` + step + `{{ end }}`,
		"a loop that continues": `{{ range 100 }}` + step + `{{ continue }}{{ end }}`,
		"a loop in an else":     `{{ with .missing }}{{ else }}{{ range 100 }}` + step + `{{ end }}{{ end }}`,
		"a recursion":           `{{ define "again" }}` + step + `{{ template "again" }}{{ end }}{{ template "again" }}`,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				looping, scope := compiledTemplate(t, source)
				// The fake clock moves only in a sleep, so each step sleeps for a third of the limit.
				steps := 0
				looping.compiled.Funcs(template.FuncMap{"toLower": func(any) string {
					steps++
					time.Sleep(timeLimit/3 + time.Millisecond)
					return ""
				}})

				_, err := scope.Render(looping)

				const want = "test: the template runs for more than 2s. Check what it ranges over"
				if err == nil || err.Error() != want {
					t.Errorf("the error is %v, want %q", err, want)
				}
				if steps != 3 {
					t.Errorf("the template ran %d steps, want 3", steps)
				}
			})
		})
	}
}

func TestTemplateThatDoublesAValueEndsAtTheSizeLimit(t *testing.T) {
	// The value starts at 256 KiB and doubles six times, so a broken limit fails the test without exhausting memory.
	const start = `{{ $x := repeat "a" 262144 }}`
	loop := func(body string) string { return start + `{{ range 6 }}` + body + `{{ end }}` }
	for name, source := range map[string]string{
		"in an action":   loop(`{{ $x = print $x $x }}`),
		"in an if":       loop(`{{ if $x = print $x $x }}{{ end }}`),
		"in parentheses": loop(`{{ len ($x = print $x $x) }}`),
		"as a list":      loop(`{{ $x = split (print $x $x) "," }}`),
		"as the dot": start + `{{ with $x }}` +
			strings.Repeat(`{{ with print . . }}`, 6) + strings.Repeat(`{{ end }}`, 7),
		"as an argument": `{{ define "double" }}{{ if lt (len .) 16000000 }}` +
			`{{ template "double" (print . .) }}{{ end }}{{ end }}` + start + `{{ template "double" $x }}`,
	} {
		t.Run(name, func(t *testing.T) {
			// The fake clock stands still, so a slow machine cannot reach the time limit first.
			synctest.Test(t, func(t *testing.T) {
				doubling, scope := compiledTemplate(t, source)

				_, err := scope.Render(doubling)

				const want = "test: a variable is larger than 4 MiB"
				if !errors.Is(err, errTooLarge) || err.Error() != want {
					t.Errorf("the error is %v, want %q", err, want)
				}
			})
		})
	}
}

func TestPrintfRefusesAFormatThatCouldGiveTooMuch(t *testing.T) {
	for format, want := range map[string]error{
		"%03d":                            nil,
		strings.Repeat("%999999[1]d", 99): errTooLong,
		strings.Repeat("%[1]*[1]d", 99):   errTooLong,
	} {
		if _, err := limitedPrintf(format, 7); !errors.Is(err, want) {
			t.Errorf("%.20s gives %v, want %v", format, err, want)
		}
	}
}

func TestSizeCheckLeavesValuesAsTheyAre(t *testing.T) {
	for source, want := range map[string]string{
		`[{{ .spec.missing }}]`:                                                   "[]",
		`{{ $x := .spec.missing }}[{{ $x }}{{ $x.child }}]`:                       "[]",
		`{{ $x := 1 }}{{ $x = .no.parent }}{{ default "none" $x }}`:               "none",
		`[{{ ($x := .spec.missing).child }}]`:                                     "[]",
		`{{ with .spec.missing }}set{{ else }}unset{{ end }}`:                     "unset",
		`{{ if $x := .spec.missing }}set{{ else }}unset{{ end }}`:                 "unset",
		`{{ range $x := .spec.missing }}item{{ else }}empty{{ end }}`:             "empty",
		`{{ define "a" }}[{{ .child }}]{{ end }}{{ template "a" .spec.missing }}`: "[]",
		`{{ with .spec }}{{ .tier }}{{ end }}`:                                    "gold",
		`{{ range $i, $tag := .spec.tags }}{{ $i }}{{ $tag }}{{ end }}`:           "0a1b",
		`{{ $x := split "a,b" "," }}{{ index $x 1 }}`:                             "b",
	} {
		compiled, scope := compiledTemplate(t, source)
		if got, err := scope.Render(compiled); got != want || err != nil {
			t.Errorf("%s gives %q and %v, want %q", source, got, err, want)
		}
	}
}

func TestNoteCannotReplaceTheSizeCheck(t *testing.T) {
	_, problems := parsed(t, fmt.Sprintf(`notes: {functions: [{name: %s, expression: a}]}`, sizeChecker))

	const want = `spec.notes.functions[0].name: "_checkSize" cannot name a function`
	if problems.Error() != want {
		t.Errorf("the problems are %q, want %q", problems, want)
	}
}
