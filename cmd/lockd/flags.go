package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/pkg/lease"
)

// durationFlag reads durations as the API and the configuration do, with the same messages.
type durationFlag time.Duration

func (d *durationFlag) Set(text string) error {
	return (*lease.Duration)(d).UnmarshalText([]byte(text))
}
func (d *durationFlag) Type() string { return "duration" }

func (d *durationFlag) String() string {
	if *d == 0 {
		return "" // so that help shows no default
	}
	return time.Duration(*d).String()
}

func durationVar(cmd *cobra.Command, d *time.Duration, name, usage string) {
	cmd.Flags().Var((*durationFlag)(d), name, usage)
}

// oneName checks the arguments of a command that takes a lock's name.
func oneName(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("this takes one NAME, and got %d arguments; usage: %s", len(args), cmd.UseLine())
	}
	return lease.CheckName(args[0])
}
