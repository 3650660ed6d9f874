package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/auth"
	"github.com/lockd/lockd/internal/config"
)

const tokenAndEntry = `Give this token to its user, as LOCKD_TOKEN. It is stored nowhere, and cannot be shown again:

  %s

Put this entry in the daemon's configuration, with the roles that it needs, and send the daemon SIGHUP:

access:
  - name: %q
    token_sha256: %s
    read: []    # patterns such as "prod/**"; read shows state, and so the secrets in it
    write: []
    admin: []
`

func tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token NAME",
		Short: "Make an access token, and print it with its entry for the daemon's configuration",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("give the name of the token's user, as in: %s ci", cmd.CommandPath())
			}
			return config.CheckRuleName(args[0])
		},
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		token, hash := auth.NewToken()
		c := caller{out: cmd.OutOrStdout(), json: *asJSON}
		return show(c, struct {
			Name  string `json:"name"`
			Token string `json:"token"`
			Hash  string `json:"token_sha256"`
		}{args[0], token, hash}, func() { fmt.Fprintf(c.out, tokenAndEntry, token, args[0], hash) })
	}
	return cmd
}
