package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/parse"
	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/internal/tfconfig"
	"github.com/lockd/lockd/internal/tfhttp"
	"github.com/lockd/lockd/pkg/lease"
)

func envCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "env NAME",
		Short: "Print the variables that point plain Terraform at a state that lockd stores",
		Args:  oneName,
		Long: `Print the variables that point plain Terraform at the state that lockd stores as NAME.
It does not call the daemon.
With a token, Terraform's password is printed as a reference to $LOCKD_TOKEN, never as the token itself.`,
		Example: `  eval "$(lockd env prod/network)" && terraform apply`,
	}
	return callsDaemon(cmd, func(c caller, args []string) error {
		defaultTTL := time.Duration(lease.DefaultPolicy().TTL.Value)
		variables := append(tfconfig.Addresses(c.Addr(), args[0]), tfconfig.Retries(defaultTTL)...)
		file := cmd.Flag("ca-cert").Value.String()
		if file != "" {
			trust, err := tfhttp.Trust(file)
			if err != nil {
				return err
			}
			variables = append(variables, tfconfig.Variable{Name: tfhttp.TrustVariable, Value: trust})
		}
		token := parse.Trim(cmd.Flag("token").Value.String())
		if token != "" {
			variables = append(variables, tfconfig.Variable{Name: "TF_HTTP_USERNAME", Value: "lockd"})
		}
		byReference := token != "" && token == parse.Trim(os.Getenv("LOCKD_TOKEN")) && !c.json
		if token != "" && !byReference {
			cmd.PrintErrln("lockd: set TF_HTTP_PASSWORD to the token too; it is not printed")
		} else if token == "" && !strings.HasPrefix(c.Addr(), "http://127.") {
			cmd.PrintErrln("lockd: if this daemon has access control, export LOCKD_TOKEN first, or use lockd run")
		}
		byName := map[string]string{}
		for _, v := range variables {
			byName[v.Name] = v.Value
		}
		return show(c, byName, func() {
			for _, v := range variables {
				fmt.Fprintf(c.out, "export %s=%s\n", v.Name, text.ShellWord(v.Value))
			}
			if byReference {
				fmt.Fprintf(c.out, "export TF_HTTP_PASSWORD=%s\n", tokenReference(token))
			}
		})
	})
}

// tokenReference returns shell words that expand to the token in $LOCKD_TOKEN, less the blanks around it.
func tokenReference(token string) string {
	before, after, _ := strings.Cut(os.Getenv("LOCKD_TOKEN"), token)
	if before+after == "" {
		return `"$LOCKD_TOKEN"`
	}
	return fmt.Sprintf(`"$(printf %%s "$LOCKD_TOKEN" | tail -c +%d | head -c %d)"`, len(before)+1, len(token))
}
