package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

// completionTimeout keeps a daemon that is down from stalling the shell.
const completionTimeout = time.Second

// completeName offers the names that are in use, or have state or history.
func completeName(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	// The client itself reads the variables of the flags that were not given.
	given := func(name string) string {
		flag := cmd.Flag(name)
		if flag == nil || !flag.Changed {
			return ""
		}
		return flag.Value.String()
	}
	c, err := client.New(client.Options{
		Addr: given("addr"), Token: given("token"), Audience: given("oidc-audience"), CACert: given("ca-cert"),
	})
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(context.Background(), completionTimeout)
	defer cancel()
	known, _ := c.Names(ctx, prefix, lease.Page{Limit: largestPage}) // with no daemon there is nothing to offer
	return known.Names, cobra.ShellCompDirectiveNoFileComp
}
