package run

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/lockd/lockd/internal/adapter/terragrunt"
	"github.com/lockd/lockd/internal/run/launch"
	"github.com/lockd/lockd/internal/tfconfig"
)

// prepareUnits has Terragrunt start this program in Terraform's place. The run itself keeps the timeouts, and no lease.
func (s *supervisor) prepareUnits(ctx context.Context, cmd *command) error {
	tg := terragrunt.Parse(s.spec.Argv)
	terraform, err := tg.Terraform(ctx)
	if err != nil {
		return err
	}
	if enclosing, err := unitSpec(); err == nil && IsUnit(terraform) {
		terraform = enclosing.Argv[0]
	}
	if _, err := findProgram(terraform); err != nil {
		return err
	}
	var link string
	if s.Units, link, err = terragrunt.NewFolder(terraform); err != nil {
		return err
	}
	unit := s.spec
	unit.Argv, unit.Unit, unit.Token, unit.SoftTimeout, unit.Timeout, unit.Deadline = []string{terraform}, true, "", 0, 0, time.Time{}
	if unit.Grace == nil && !s.HardAt.IsZero() {
		unit.Grace = new(time.Until(s.HardAt)) // so that a unit kills no sooner than this run
	}
	if unit.CACert, err = absolute(unit.CACert); err != nil {
		return err
	}
	settings, err := json.Marshal(unit)
	cmd.argv, cmd.env[terragrunt.PathVariable], cmd.env[launch.UnitVariable] = tg.Through(link), link, string(settings)
	if s.spec.Token != "" {
		cmd.env["LOCKD_TOKEN"] = s.spec.Token
	}
	return err
}

func absolute(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	return filepath.Abs(path)
}

func unitSpec() (spec Spec, err error) {
	if json.Unmarshal([]byte(os.Getenv(launch.UnitVariable)), &spec) != nil || len(spec.Argv) != 1 {
		return spec, errors.New(os.Args[0] + " works only below `lockd run -- terragrunt`, which sets " + launch.UnitVariable)
	}
	return spec, nil
}

// IsUnit reports whether a program's path is one that [Unit] answers to.
func IsUnit(path string) bool { return terragrunt.FolderOf(path) != "" }

// Unit is the main function of this program when Terragrunt starts it in Terraform's place.
func Unit() int {
	spec, err := unitSpec()
	if terragrunt.FolderOf(os.Args[0]).Barred() {
		err = errors.New("the run is stopping, so this command was not started")
	}
	code := exitFailed
	if err == nil {
		spec.Argv, spec.Started = append(spec.Argv, os.Args[1:]...), time.Now()
		if code, err = Front(spec); err != nil {
			code = exitFailed
		}
	}
	if err != nil {
		out := newNotices()
		out.say("%v", err)
		out.flush()
	}
	if code > 2 && tfconfig.ParseTerraform(os.Args).HasDetailedExitCode() {
		return 1 // Terragrunt takes any other code for success
	}
	return code
}
