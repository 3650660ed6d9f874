package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/pkg/lease"
)

func policyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "policy NAME",
		Short: "Show the policy in force for a name, and the lines of the configuration that set it",
		Args:  oneName,
	}
	return callsDaemon(cmd, func(c caller, args []string) error {
		p, err := c.Policy(c.ctx, args[0])
		if err != nil {
			return err
		}
		return show(c, p, func() {
			rows := [][]string{
				{"KEY", "VALUE", "SET AT"},
				settingRow("ttl", p.TTL),
				settingRow("soft_timeout", p.SoftTimeout),
				settingRow("timeout", p.Timeout),
				settingRow("unwatched_ttl", p.UnwatchedTTL),
				settingRow("on_crash", p.OnCrash),
				settingRow("on_loss", p.OnLoss),
				settingRow("share_plans", p.SharePlans),
				settingRow("keep_versions", p.KeepVersions),
			}
			c.table(rows)
			if p == lease.DefaultPolicy() {
				explainNoMatch(c, args[0])
			}
		})
	})
}

func settingRow[T comparable](key string, s lease.Setting[T]) []string {
	value := fmt.Sprint(s.Value)
	if value == lease.Duration(0).String() {
		value = "none"
	}
	return []string{key, value, cmp.Or(s.Source, "default")}
}

func explainNoMatch(c caller, name string) {
	pattern := name
	slash := strings.LastIndex(name, "/")
	if slash >= 0 {
		pattern = name[:slash] + "/**"
	}
	c.line("no pattern that sets a rule matches %s, so these are the defaults. A pattern must match the whole name, "+
		"as %q does", name, pattern)
}
