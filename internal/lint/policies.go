package lint

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/config"
)

func isNamedLikeConfig(name string) bool {
	return strings.TrimSuffix(filepath.Base(name), filepath.Ext(name)) == "lockd"
}

// isConfig tells lockd's configuration from the files of other programs that have policies or access.
func isConfig(root node) bool {
	policies := root.Get("policies")
	return slices.ContainsFunc(root.Get("access").Items(), func(entry node) bool {
		return entry.Get("token_sha256").Exists() || entry.Get("oidc").Exists()
	}) || slices.ContainsFunc(append(policies.Items(), policies), func(entry node) bool {
		return !entry.Get("name").Exists() && slices.ContainsFunc([]string{"match", "ttl", "timeout", "soft_timeout"},
			func(key string) bool { return entry.Get(key).IsScalar() })
	})
}

func (m *model) readConfig(src *source) error {
	conflicts, err := config.Conflicts(src.Name, []byte(src.Text))
	for _, c := range conflicts {
		forName := ""
		if c.Name != "" {
			forName = fmt.Sprintf(" for a name such as %q", c.Name)
		}
		m.runs = append(m.runs, run{step: &step{}, limits: []limit{
			writtenLimit("the timeout"+forName, hard, scalarWord(node{c.Hard.Field, src}), lockdDuration),
			writtenLimit("soft_timeout", soft, scalarWord(node{c.Soft.Field, src}), lockdDuration),
		}})
	}
	return err
}
