package lint

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/config"
	"github.com/lockd/lockd/internal/config/yamlfile"
)

func isNamedLikeConfig(name string) bool {
	return strings.TrimSuffix(filepath.Base(name), filepath.Ext(name)) == "lockd"
}

// isConfig tells lockd's configuration from the files of other programs that have policies or access.
func isConfig(root yamlfile.Node) bool {
	policies := root.Get("policies")
	return slices.ContainsFunc(root.Get("access").Items(), func(entry yamlfile.Node) bool {
		return entry.Get("token_sha256").Exists() || entry.Get("oidc").Exists()
	}) || slices.ContainsFunc(append(policies.Items(), policies), func(entry yamlfile.Node) bool {
		return !entry.Get("name").Exists() && slices.ContainsFunc([]string{"match", "ttl", "timeout", "soft_timeout"},
			func(key string) bool { return entry.Get(key).IsScalar() })
	})
}

func (m *model) readConfig(file yamlfile.File) error {
	conflicts, err := config.Conflicts(file.Name, []byte(file.Text))
	for _, c := range conflicts {
		forName := ""
		if c.Name != "" {
			forName = fmt.Sprintf(" for a name such as %q", c.Name)
		}
		m.runs = append(m.runs, run{limits: []limit{
			writtenLimit("the timeout"+forName, hard, scalarWord(c.Hard.Field), goDuration),
			writtenLimit("soft_timeout", soft, scalarWord(c.Soft.Field), goDuration),
		}})
	}
	return err
}
