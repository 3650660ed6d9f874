package run

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/internal/supervise"
)

// claimState refuses a second root module on one state within a run: each would destroy what the other has made.
func (r *runner) claimState(name, server, moduleFolder string) error {
	if r.spec.AllowOtherModule {
		return nil
	}
	claims := r.outermost()
	if claims == "" && r.spec.Shim != nil {
		claims = r.spec.Shim.terragruntClaims()
	}
	owner, _ := claims.first("state "+name+" on "+server, moduleFolder)
	if owner == moduleFolder {
		return nil
	}
	return notStarted(supervise.ExitFailed, "%s is the state of the root module in %s, earlier in this run, and the one in %s "+
		"would destroy what that one made. Give each its own NAME, address or key. If they are one module, "+
		"add --allow-other-module", name, owner, moduleFolder)
}

// terragruntClaims returns the folder for the claims of one Terragrunt's units, where no lockd run encloses them.
// It clears away the folders of those that have ended.
func (c *ShimCall) terragruntClaims() folder {
	if c.Terragrunt.PID == 0 || c.Folder == "" {
		return ""
	}
	const format = ".claims-%d-%d"
	old, _ := os.ReadDir(c.Folder) // with no folder there are no claims
	for _, entry := range old {
		var id process.ID
		_, err := fmt.Sscanf(entry.Name(), format, &id.PID, &id.Start)
		if err == nil && !id.Alive() {
			folder(filepath.Join(c.Folder, entry.Name())).remove()
		}
	}
	dir := filepath.Join(c.Folder, fmt.Sprintf(format, c.Terragrunt.PID, c.Terragrunt.Start))
	_ = os.Mkdir(dir, 0o700) // another unit may have made it
	return folder(dir)
}
