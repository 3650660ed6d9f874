package run

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/lockd/lockd/internal/driver/drivers"
	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/internal/supervise"
	"github.com/lockd/lockd/internal/tfconfig"
	"github.com/lockd/lockd/internal/tfhttp"
	"github.com/lockd/lockd/pkg/lease"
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
	owner, _ := claims.setOnce("state "+name+" on "+server, moduleFolder)
	if owner == moduleFolder {
		return nil
	}
	return notStarted(supervise.ExitFailed,
		"%s is the state of the root module in %s, earlier in this run, and the one in %s "+
			"would destroy what that one made. Give each its own NAME, address or key. If they are one module, "+
			"add --allow-other-module", name, owner, moduleFolder)
}

// terragruntClaims returns a directory in which the units of one Terragrunt process record their claims, for when no
// lockd run encloses them. It removes the directories of Terragrunt processes that have ended.
func (c *ShimCall) terragruntClaims() runDir {
	if c.Terragrunt.PID == 0 || c.Folder == "" {
		return ""
	}
	const format = ".claims-%d-%d"
	old, _ := os.ReadDir(c.Folder) // with no folder there are no claims
	for _, entry := range old {
		var id process.ID
		_, err := fmt.Sscanf(entry.Name(), format, &id.PID, &id.Start)
		if err == nil && !id.Alive() {
			runDir(filepath.Join(c.Folder, entry.Name())).remove()
		}
	}
	dir := filepath.Join(c.Folder, fmt.Sprintf(format, c.Terragrunt.PID, c.Terragrunt.Start))
	_ = os.Mkdir(dir, 0o700) // another unit may have made it
	return runDir(dir)
}

// moduleToRecord refuses an apply on another root module's state. It returns "" if recording the command's module
// with what it writes would pass the state to that module by mistake.
func (r *runner) moduleToRecord(
	ctx context.Context, name string, versions lease.Versions, terraform tfconfig.Command,
) (string, error) {
	if r.spec.AllowOtherModule {
		return terraform.Module(), nil
	}
	mismatch, err := tfhttp.CompareModule(ctx, r.leaser.Client, name, versions, terraform)
	switch {
	case err != nil:
		return "", fmt.Errorf("looking whose state %s is: %w", name, err)
	case mismatch.Message == "":
		return terraform.Module(), nil
	case mismatch.Sure && drivers.Applies(terraform.Operation):
		return "", notStarted(supervise.ExitFailed,
			"%s. Check the NAME. If this is what you want, add --allow-other-module", mismatch.Message)
	}
	r.out.Warn("%s; check the NAME", mismatch.Message)
	if drivers.Applies(terraform.Operation) {
		return terraform.Module(), nil
	}
	return "", nil
}
