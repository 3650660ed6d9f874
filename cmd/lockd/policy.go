package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/pkg/lease"
)

func policyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "policy NAME", Short: "Show the rules in force for a name, and the lines that set them", Args: oneName}
	return calling(cmd, func(c caller, args []string) error {
		p, err := c.Policy(c.ctx, args[0])
		if err != nil {
			return err
		}
		return show(c, p, func() {
			c.table([][]string{
				{"KEY", "VALUE", "SET AT"},
				settingRow("ttl", p.TTL), settingRow("soft_timeout", p.SoftTimeout), settingRow("timeout", p.Timeout),
				settingRow("unwatched_ttl", p.UnwatchedTTL), settingRow("on_crash", p.OnCrash),
				settingRow("on_loss", p.OnLoss), settingRow("share_plans", p.SharePlans), settingRow("keep_versions", p.KeepVersions),
			})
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
