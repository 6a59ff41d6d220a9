package main

import (
	"bufio"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"
)

// confirm asks on the terminal, unless the user has said yes by a flag.
func confirm(cmd *cobra.Command, yes bool) error {
	if yes {
		return nil
	}
	if !printers.IsTerminal(cmd.InOrStdin()) {
		return errors.New("there is no terminal to ask on. Add --yes to go ahead")
	}
	cmd.PrintErr("Go ahead? [y/N] ")
	// The program catches interrupts, so a read that blocked here would ignore Ctrl-C.
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // The end of the input means no.
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		if slices.Contains([]string{"y", "yes"}, answer) {
			return nil
		}
	case <-cmd.Context().Done():
	}
	return errors.New("it was not confirmed, so nothing was changed")
}
