package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/describe"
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

func addrVar(cmd *cobra.Command, addr *string) {
	cmd.Flags().StringVar(addr, "addr", client.DefaultAddr, "the daemon's `URL`, or several, separated by commas")
}

// calling gives cmd the flags --addr and --json, completion of names, and do as its work.
func calling(cmd *cobra.Command, do func(c caller, args []string) error) *cobra.Command {
	var addr string
	addrVar(cmd, &addr)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.ValidArgsFunction = completeName
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := client.New(client.Options{Addr: addr})
		if err != nil {
			return err
		}
		err = do(caller{c, cmd.Context(), cmd.OutOrStdout(), *asJSON}, args)
		if held, ok := errors.AsType[*lease.HeldError](err); ok {
			return errors.New(describe.Refusal(held, "add --wait 10m", time.Now()))
		}
		return err
	}
	return cmd
}

// completeName offers the names that are in use.
func completeName(cmd *cobra.Command, args []string, prefix string) (names []string, _ cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	addr := cmd.Flag("addr").Value.String()
	if !cmd.Flag("addr").Changed {
		addr = cmp.Or(os.Getenv("LOCKD_ADDR"), addr)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 300*time.Millisecond)
	defer cancel()
	if c, err := client.New(client.Options{Addr: addr}); err == nil {
		locks, _ := c.List(ctx, prefix, lease.Page{}) // with no daemon there is nothing to offer
		for _, status := range locks.Locks {
			names = append(names, status.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// show prints value as JSON, or has forPeople print it.
func show[T any](c caller, value T, forPeople func()) error {
	if !c.json {
		forPeople()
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
