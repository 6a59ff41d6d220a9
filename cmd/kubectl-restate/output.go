package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/yaml"
)

// The values of --output.
const (
	asText     = "text"
	asJSON     = "json"
	asYAML     = "yaml"
	asMarkdown = "markdown"
)

// choice is a flag with a few values, the first of which is the default.
type choice struct {
	value   string
	allowed []string
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return "string" }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("it must be one of %s", strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}

func choiceFlag(cmd *cobra.Command, name, shorthand, usage string, allowed ...string) *choice {
	c := &choice{value: allowed[0], allowed: allowed}
	cmd.Flags().VarP(c, name, shorthand, usage+": "+strings.Join(allowed, ", "))
	complete := cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, complete))
	return c
}

func outputFlag(cmd *cobra.Command, more ...string) *choice {
	return choiceFlag(cmd, "output", "o", "The format", append([]string{asText, asJSON, asYAML}, more...)...)
}

// orEmpty copies a list, so that a nil one is printed as [] and not as null.
func orEmpty[T any](items []T) []T { return append([]T{}, items...) }

// print writes a result as JSON or YAML. For any other format it calls forPeople, which does the writing.
func (c *choice) print(out io.Writer, result any, forPeople func()) error {
	var data []byte
	var err error
	switch c.value {
	case asJSON:
		data, err = json.MarshalIndent(result, "", "  ")
		data = append(data, '\n')
	case asYAML:
		data, err = yaml.Marshal(result)
	default:
		forPeople()
	}
	if err == nil {
		_, err = out.Write(data)
	}
	return err
}

// colours maps a state, class or effect to its ANSI colour: green is fine, yellow is worth a look, and red
// needs action.
var colours = func() map[string]string {
	all := map[string]string{}
	for code, words := range map[string]string{
		"32": "Ready Latest alive safe create",
		"33": "Progressing Deleting Suspended Pending Draining Parked risky restart remove note unknown",
		"31": "Stalled Failed Missing dead breaking outage data-loss invalid",
	} {
		for word := range strings.FieldsSeq(words) {
			all[word] = code
		}
	}
	return all
}()

// oneLine keeps text from a cluster or a manifest from moving the cursor or breaking a table.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

// writeTable aligns all columns but the last, and colours one of them on a terminal.
func writeTable(out io.Writer, rows [][]string, coloured int) {
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			widths = append(widths, make([]int, max(i+1-len(widths), 0))...)
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	inColour := printers.AllowsColorOutput(out) && os.Getenv("NO_COLOR") == ""
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			padding := strings.Repeat(" ", widths[i]-utf8.RuneCountInString(cell)+2)
			cell = oneLine(cell)
			if inColour && i == coloured && colours[cell] != "" {
				cell = "\x1b[" + colours[cell] + "m" + cell + "\x1b[0m"
			}
			line.WriteString(cell + padding)
		}
		fmt.Fprintln(out, strings.TrimRight(line.String(), " "))
	}
}

var markup = regexp.MustCompile("[\\\\`*_\\[\\]<>|~&#$]")

// markdownText escapes text so that it is not read as markup. A zero-width space after each @ keeps
// a pull request comment from notifying a user of that name.
func markdownText(text string) string {
	escaped := markup.ReplaceAllString(oneLine(text), `\$0`)
	return strings.ReplaceAll(escaped, "@", "@&#8203;")
}

// writeMarkdown writes a heading, a table and a summary, for use as a comment on a pull request.
func writeMarkdown(out io.Writer, title string, header []string, rows [][]string, summary string) {
	fmt.Fprintf(out, "### %s\n\n", title)
	if len(rows) > 0 {
		fmt.Fprintf(out, "| %s |\n|%s\n", strings.Join(header, " | "), strings.Repeat("---|", len(header)))
		for _, row := range rows {
			for _, cell := range row {
				fmt.Fprintf(out, "| %s ", markdownText(cell))
			}
			fmt.Fprintln(out, "|")
		}
		fmt.Fprintln(out)
	}
	fmt.Fprintln(out, summary)
}
