package run

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/driver/drivers"
	"github.com/lockd/lockd/internal/parse"
	"github.com/lockd/lockd/internal/shim"
	"github.com/lockd/lockd/internal/supervise"
	"github.com/lockd/lockd/internal/tfconfig"
	"github.com/lockd/lockd/internal/tfhttp"
	"github.com/lockd/lockd/pkg/lease"
)

// prepareScript is for any command but a tool itself. The run keeps the timeouts and the lease on any NAME, and each
// tool that the command starts meets a shim, which takes that tool's lock.
func (r *runner) prepareScript(ctx context.Context, cmd *command) error {
	terraform := tfconfig.Parse(cmd.argv)
	r.Work = work{Operation: terraform.Operation}
	err := r.takeScriptName(ctx, terraform, cmd.env)
	if err != nil {
		return err
	}
	isTerragrunt := shim.IsTerragrunt(cmd.argv[0])
	var terragrunt []string
	names := shim.Tools
	if isTerragrunt {
		terragrunt = cmd.argv
		names = slices.Concat(names, shim.VersionedTools())
	}
	// Terragrunt finds the shim on PATH, unless it has been given a program's path.
	chosen := shim.TerragruntProgram(terragrunt)
	if chosen != "" && !slices.Contains(names, chosen) {
		chosen, _ = shim.Real(chosen) // Terragrunt will say that it is missing
	} else {
		chosen = ""
	}
	pinned, err := r.installShims(cmd.env, shim.Installed(names), chosen, isTerragrunt)
	if pinned != "" {
		cmd.env[shim.TerragruntVariable] = pinned
	}
	if pinned != "" && isTerragrunt {
		cmd.argv = shim.TerragruntThrough(cmd.argv, pinned)
	}
	return err
}

// prepareToolUnderName is for a tool whose state's name differs from the run's NAME. This run takes the NAME, and
// starts the tool through a shim, whose nested run takes the state's lock.
func (r *runner) prepareToolUnderName(ctx context.Context, cmd *command) error {
	r.Work = work{Operation: r.Work.Operation}
	err := r.takeName(ctx, stored{name: r.spec.Name, Use: tfhttp.Use{Foreign: true}}, tfconfig.Command{}, cmd.env)
	if err != nil {
		return err
	}
	pinned, err := r.installShims(cmd.env, nil, cmd.path, false)
	if pinned != "" {
		cmd.path, cmd.argv = pinned, slices.Concat([]string{pinned}, cmd.argv[1:])
	}
	return err
}

// takeScriptName takes the lease on the run's NAME, if it has one, and sets the run's timeouts.
func (r *runner) takeScriptName(ctx context.Context, terraform tfconfig.Command, env environment) error {
	if r.spec.Name == "" {
		err := r.requireDaemon(ctx)
		if err == nil {
			_, err = r.setLimits(lease.DefaultPolicy())
		}
		return err
	}
	job := drivers.Job{Terraform: terraform}
	if terraform.IsTerraform() { // behind a wrapper such as env, and perhaps by its full path
		job = drivers.InspectTerraform(r.spec.Argv, terraform)
	}
	s, err := r.findStored(ctx, job, env)
	if err != nil {
		return err
	}
	// If a wrapper may set the address, leave it unset. The shim supplies lockd's if nobody has by then.
	s.Foreign = s.Foreign || tfhttp.MayHaveOwnAddress(r.spec.Argv)
	s.isOpened = s.isOpened && !s.Foreign
	return r.takeName(ctx, s, terraform, env)
}

// installShims makes the run's directory with a shim for each of names, and puts it first on the command's PATH. If
// program is not empty, it also returns the path of a shim that is pinned to that program.
func (r *runner) installShims(
	env environment, names []string, program string, isTerragrunt bool,
) (pinned string, err error) {
	r.RunDir, err = newRunDir(names, settings{Flags: r.shimFlags(), HardAt: r.HardAt, Terragrunt: isTerragrunt})
	if err == nil && program != "" {
		program, _ = filepath.Abs(program) // it was found from here
		pinned, err = shim.Pin(string(r.RunDir), program)
	}
	switch {
	case err != nil && r.spec.Strict:
		return "", notStarted(supervise.ExitFailed, "the shims cannot be written (%w), which --strict refuses", err)
	case err != nil:
		r.out.Warn("the shims cannot be written (%v), so any Terraform or Pulumi runs with its own locking; "+
			"set TMPDIR to a folder that may be written", err)
		return "", nil
	}
	env["PATH"] = shim.InFront(string(r.RunDir), env["PATH"])
	env[runDirsVariable] = shim.InFront(string(r.RunDir), env[runDirsVariable])
	return pinned, nil
}

// shimFlags returns the flags that each shim's run has from this one.
func (r *runner) shimFlags() []string {
	flags := slices.Clone(r.spec.Flags)
	if r.spec.Name != "" { // the operation then describes the script as a whole
		flags = slices.DeleteFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, "--operation=") })
		flags = append(flags, "--no-daemon=false")
	}
	// The folder can outlive a run that is killed, so a token goes there only if the shims cannot inherit it.
	if r.spec.Token != parse.Trim(os.Getenv("LOCKD_TOKEN")) {
		flags = append(flags, "--token="+r.spec.Token)
	}
	if r.spec.CACert != "" {
		path, _ := filepath.Abs(r.spec.CACert) // the script may change its folder
		flags = append(flags, "--ca-cert="+path)
	}
	return flags
}
