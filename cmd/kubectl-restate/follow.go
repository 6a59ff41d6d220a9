package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/restate-gitops/restate-operator/internal/plugin/recovery"
)

// follower prints the progress of something that a command has asked the operator for.
type follower struct {
	wait    bool
	timeout time.Duration
}

func followFlags(cmd *cobra.Command) *follower {
	f := &follower{}
	cmd.Flags().BoolVar(&f.wait, "wait", true, "Follow the progress, and exit with its verdict")
	cmd.Flags().DurationVar(&f.timeout, "timeout", 0, "How long to wait. Zero is no limit")
	return f
}

// follow prints each change of progress until there is an outcome. goesOn tells the user what happens to the
// request if the command ends before that.
func (f *follower) follow(
	cmd *cobra.Command, goesOn string, read func(context.Context) (recovery.Progress, error),
) error {
	if !f.wait {
		return nil
	}
	var deadline <-chan time.Time
	if f.timeout > 0 {
		deadline = time.After(f.timeout)
	}
	var shown string
	for {
		progress, err := read(cmd.Context())
		if err != nil {
			cmd.PrintErrln(goesOn)
			return err
		}
		if progress.Message != shown {
			shown = progress.Message
			cmd.Println(oneLine(shown))
		}
		if progress.Outcome != recovery.Running {
			return findingIf(progress.Outcome == recovery.Failed)
		}
		select {
		case <-time.After(pollInterval / 4):
		case <-cmd.Context().Done():
			cmd.PrintErrln(goesOn)
			return errors.New("interrupted")
		case <-deadline:
			cmd.PrintErrf("Not done after %v. %s\n", f.timeout, goesOn)
			return errFinding
		}
	}
}
