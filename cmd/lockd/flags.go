package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lockd/lockd/internal/parse"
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

func whoVar(cmd *cobra.Command, who *string) {
	cmd.Flags().StringVar(who, "who", "", "the name to record as yours (default user@host)")
}

func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print the result as JSON")
}

// timeFlag is zero until it is set.
type timeFlag time.Time

func (t *timeFlag) Set(text string) error {
	parsed, err := parse.Time(text)
	*t = timeFlag(parsed)
	return err
}
func (t *timeFlag) Type() string { return "time" }

func (t *timeFlag) String() string {
	if time.Time(*t).IsZero() {
		return ""
	}
	return time.Time(*t).Format(time.RFC3339Nano)
}

func timeVar(cmd *cobra.Command, t *time.Time, name, usage string) {
	cmd.Flags().Var((*timeFlag)(t), name, usage)
}

// switchFlag lets a boolean flag take yes, no, on and off.
type switchFlag struct{ pflag.Value }

func (s switchFlag) Set(text string) error {
	on, err := parse.Switch(text)
	if err != nil {
		return err
	}
	return s.Value.Set(strconv.FormatBool(on))
}

// IsBoolFlag keeps "(default false)" out of the help.
func (switchFlag) IsBoolFlag() bool { return true }

// useSwitchFlags makes a [switchFlag] of every boolean flag of cmd and the commands below it.
func useSwitchFlags(cmd *cobra.Command) {
	cmd.Flags().VisitAll(useSwitchFlag)
	for _, below := range cmd.Commands() {
		useSwitchFlags(below)
	}
}

func useSwitchFlag(flag *pflag.Flag) {
	_, done := flag.Value.(switchFlag)
	if flag.Value.Type() == "bool" && !done {
		flag.Value = switchFlag{flag.Value}
	}
}

// oneName checks the arguments of a command that takes a lock's name.
func oneName(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("this takes one NAME, and got %d arguments; usage: %s", len(args), cmd.UseLine())
	}
	return lease.CheckName(args[0])
}
