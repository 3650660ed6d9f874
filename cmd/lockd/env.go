package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/internal/tfconfig"
	"github.com/lockd/lockd/pkg/lease"
)

func envCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "env NAME", Short: "Print the variables that point plain Terraform at a name", Args: oneName,
		Example: `  eval "$(lockd env prod/network)" && terraform apply`,
	}
	return calling(cmd, func(c caller, args []string) error {
		variables := append(tfconfig.Addresses(c.Addr(), args[0]), tfconfig.Retries(time.Duration(lease.DefaultPolicy().TTL.Value))...)
		byName := map[string]string{}
		for _, v := range variables {
			byName[v.Name] = v.Value
		}
		return show(c, byName, func() {
			for _, v := range variables {
				fmt.Fprintf(c.out, "export %s=%s\n", v.Name, text.ShellWord(v.Value))
			}
		})
	})
}
