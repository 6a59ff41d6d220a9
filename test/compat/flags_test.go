//go:build linux

package compat

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
	"github.com/restate-gitops/restate-operator/test/release"
)

// These match the help that pflag and cobra print.
var (
	flagPattern     = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[-\w]+(?: \w+)?)`)
	variablePattern = regexp.MustCompile(`\$[A-Z][A-Z0-9_]+`)
	commandsPattern = regexp.MustCompile(`Available Commands:\n((?:  .+\n)+)`)
)

func TestTheOperatorKeepsItsFlagsAndVariables(t *testing.T) {
	w := offline(t)
	released := operatorSettings(w, release.Program(operator))
	expectFound(w, released, "--workers int", "--leader-elect", "$OPERATOR_NAMESPACE", "$RUST_LOG")
	expectNoneGone(w, released.missingFrom(operatorSettings(w, bed.Program(operator))))
}

func TestThePluginKeepsItsCommandsAndTheirFlags(t *testing.T) {
	w := offline(t)
	released, today := set{}, set{}
	for _, command := range subcommands(w, release.Program(plugin), nil) {
		maps.Copy(released, commandAndFlags(w, release.Program(plugin), command))
		maps.Copy(today, commandAndFlags(w, bed.Program(plugin), command))
	}
	expectFound(w, released, "crd diff", "crd diff --live", "status --watch", "status -w for --watch")
	expectNoneGone(w, released.missingFrom(today))
}

// cobra answers --help for an unknown subcommand with the help of its parent, and with success.
func TestAnUnknownCommandCountsAsGone(t *testing.T) {
	w := offline(t)
	w.Equal("what was found", commandAndFlags(w, bed.Program(plugin), []string{"crd", "unknown"}), set{})
}

// flagsIn returns each flag with its type, and each shorthand with its flag.
func flagsIn(help string) []string {
	var flags []string
	for _, match := range flagPattern.FindAllStringSubmatch(help, -1) {
		shorthand, flag := match[1], match[2]
		flags = append(flags, flag)
		if shorthand != "" {
			flags = append(flags, shorthand+" for "+flag)
		}
	}
	return flags
}

func operatorSettings(w *World, program string) set {
	w.Helper()
	help := run(w, program, "--help").stdout
	settings := set{}
	for _, name := range slices.Concat(flagsIn(help), variablePattern.FindAllString(help, -1)) {
		settings[name] = true
	}
	return settings
}

func helpOf(w *World, program string, command []string) string {
	w.Helper()
	return run(w, program, slices.Concat(command, []string{"--help"})...).stdout
}

// subcommands returns a command and all below it. The root command has no words.
func subcommands(w *World, program string, command []string) [][]string {
	w.Helper()
	all := [][]string{command}
	listed := commandsPattern.FindStringSubmatch(helpOf(w, program, command))
	if listed == nil {
		return all
	}
	for line := range strings.Lines(listed[1]) {
		child := slices.Concat(command, strings.Fields(line)[:1])
		all = append(all, subcommands(w, program, child)...)
	}
	return all
}

// commandAndFlags returns nothing if the program lacks the command.
func commandAndFlags(w *World, program string, command []string) set {
	w.Helper()
	name := strings.Join(command, " ")
	help := helpOf(w, program, command)
	usage := regexp.MustCompile(`Usage:\n  ` + strings.TrimSpace("kubectl restate "+name) + `\s`)
	if !usage.MatchString(help) {
		return nil
	}
	found := set{name: true}
	for _, flag := range flagsIn(help) {
		found[name+" "+flag] = true
	}
	return found
}
