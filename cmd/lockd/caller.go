package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/run"
	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

// caller is what every command that calls a daemon is given.
type caller struct {
	*client.Client
	ctx  context.Context
	out  io.Writer
	json bool
}

// daemonFlags gives cmd the flags for the daemon's address and for credentials.
func daemonFlags(cmd *cobra.Command) *client.Options {
	var options client.Options
	flags := cmd.Flags()
	flags.StringVar(&options.Addr, "addr", client.DefaultAddr, "the daemon's `URL`, or several, separated by commas")
	flags.StringVar(&options.Token, "token", "",
		"the `TOKEN` or OIDC ID token to show the daemon; prefer LOCKD_TOKEN, which other users cannot see")
	flags.StringVar(&options.Audience, "oidc-audience", "",
		"the `AUDIENCE` of the ID token that lockd fetches in GitHub Actions (default lockd)")
	flags.StringVar(&options.CACert, "ca-cert", "",
		"a PEM `FILE` of the certificate authorities to trust for the daemon's certificate")
	return &options
}

// callsDaemon makes cmd run do with a client. It adds the daemon's flags, --json and the completion of names.
func callsDaemon(cmd *cobra.Command, do func(c caller, args []string) error) *cobra.Command {
	options := daemonFlags(cmd)
	asJSON := jsonFlag(cmd)
	cmd.ValidArgsFunction = completeName
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options.Secret = run.EnclosingSecret(cmd.Flags().Arg(0))
		c, err := client.New(*options)
		if err != nil {
			return err
		}
		err = do(caller{c, cmd.Context(), cmd.OutOrStdout(), *asJSON}, args)
		held, isHeld := errors.AsType[*lease.HeldError](err)
		if isHeld {
			return errors.New(describe.Refusal(held, "add --wait 10m", time.Now()))
		}
		return err
	}
	return cmd
}

// show prints value as JSON under --json, and otherwise calls printText.
func show[T any](c caller, value T, printText func()) error {
	if !c.json {
		printText()
		return nil
	}
	encoder := json.NewEncoder(c.out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func (c caller) line(format string, args ...any) {
	fmt.Fprintln(c.out, text.Printable(fmt.Sprintf(format, args...)))
}

func (c caller) table(rows [][]string) {
	w := tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = text.Printable(cmp.Or(cell, "-"))
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush() // as with any other line of output
}

func localTime(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") }
