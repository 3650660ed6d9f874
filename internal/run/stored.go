package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/driver/drivers"
	"github.com/lockd/lockd/internal/supervise"
	"github.com/lockd/lockd/internal/tfconfig"
	"github.com/lockd/lockd/internal/tfhttp"
	"github.com/lockd/lockd/pkg/lease"
)

// stored is the name on the daemon that a command runs under, and under which lockd may store its state.
type stored struct {
	// name is empty if there is none.
	name string
	tfhttp.Use
	// isOpened is set if the command is a Terraform that is known to open that state.
	isOpened bool
	// planned is as in [tfconfig.State].
	planned time.Time
	// inheritedAddress is set if the address is one that an enclosing run had set.
	inheritedAddress bool
	// conflict is why lockd leaves a state alone that it does store.
	conflict error
}

// findStored takes the NAME that was given, or else that of an http backend which points at this lockd.
func (r *runner) findStored(ctx context.Context, job drivers.Job, env environment) (s stored, err error) {
	address, isHTTP := job.HTTPAddress()
	addressVariable := tfconfig.VariableOf(tfconfig.Address)
	s.name, s.planned = r.spec.Name, job.State.Planned
	inherited := tfhttp.Inherited(env, env.secrets())
	s.inheritedAddress = address == env[addressVariable] && slices.Contains(inherited, addressVariable)
	if s.name == "" && isHTTP {
		s.name, err = r.nameAt(ctx, address, s.inheritedAddress, env)
	}
	if s.name != "" || isHTTP {
		env.dropInheritedBackend()
	}
	if s.name == "" || err != nil {
		return stored{}, err
	}
	c, err := r.spec.Client(s.name)
	if err != nil {
		return s, err
	}
	s.Use, err = tfhttp.Inspect(ctx, c, s.name, job.Terraform, env)
	_, conflicts := errors.AsType[tfhttp.Conflict](err)
	if conflicts && r.spec.Name == "" {
		return stored{conflict: err}, nil
	}
	s.isOpened = isHTTP && !s.Foreign
	return s, err
}

// nameAt returns the name on this lockd that an http backend's address stands for, or "".
func (r *runner) nameAt(ctx context.Context, address string, inherited bool, env environment) (string, error) {
	if address == "" { // nobody has given one, so an enclosing NAME supplies it
		return env[nameVariable], nil
	}
	daemon, name, couldBe := tfconfig.SplitAddress(address)
	isName := lease.CheckName(name) == nil
	if inherited {
		return name, nil
	}
	if !couldBe || !isName || r.spec.Mode == NoDaemon {
		return "", nil
	}
	own, err := r.spec.Client(name)
	if err != nil {
		return "", err
	}
	if daemon != own.Addr() {
		hasDaemon := r.spec.InUse()
		if !hasDaemon {
			return "", nil
		}
	}
	ours, err := tfhttp.SharesStore(ctx, own, daemon)
	if !ours {
		return "", err
	}
	return name, nil
}

// takeName takes the lease on a name, and points Terraform at its state unless that may be elsewhere.
func (r *runner) takeName(ctx context.Context, s stored, terraform tfconfig.Command, env environment) error {
	if s.Why != "" {
		r.out.Say("%s, so lockd sets no TF_HTTP_* variable; "+
			"the run has its lease, but lockd does not store or fence its state", s.Why)
	}
	locks := s.isOpened && terraform.Locking() >= tfconfig.OwnLock
	if s.isOpened || !r.SingleTool {
		r.Work.State = s.name
	}
	if locks {
		err := r.claimState(s.name, "", terraform.ModuleFolder())
		if err != nil {
			return err
		}
	}
	err := r.takeLeases(ctx, env, s.name)
	if err != nil {
		return err
	}
	r.warnOfEarlierRuns(ctx, s.planned)
	if s.Foreign {
		return nil
	}
	module := ""
	if s.Declared && (locks || !r.leaser.Joined) {
		module, err = r.checkStored(ctx, s, terraform, locks)
	}
	if err != nil {
		return err
	}
	return r.pointTerraform(env, module)
}

// checkStored checks that the state is the one that the user means. It returns the root module to record with what
// the command writes.
func (r *runner) checkStored(ctx context.Context, s stored, terraform tfconfig.Command, locks bool) (string, error) {
	versions, err := r.leaser.Client.Versions(ctx, s.name, 0)
	if err != nil {
		return "", fmt.Errorf("looking whose state %s is: %w", s.name, err)
	}
	wrapper := tfhttp.WrapperVariable()
	switch {
	case versions.Current == 0 && s.inheritedAddress && wrapper != "" && !r.spec.AllowOtherModule:
		return "", notStarted(supervise.ExitFailed,
			"%s is set, as for a state in GitLab, but Terraform has the address of %s "+
				"in lockd, where there is no state, and would create everything again. Leave the NAME out, "+
				"or export %[1]s before lockd run", wrapper, s.name)
	case versions.Current == 0 && !r.leaser.Joined:
		r.out.Say("%s has no state yet, so Terraform starts from nothing; if that is a surprise, check the name",
			s.name)
	}
	if !locks {
		return "", nil
	}
	return r.moduleToRecord(ctx, s.name, versions, terraform)
}

// pointTerraform gives the command the TF_HTTP_* variables for its state. With several daemons it starts a relay.
func (r *runner) pointTerraform(env environment, module string) (err error) {
	c := r.leaser.Client
	daemon := c.Addr()
	if strings.Contains(r.spec.Addr, ",") {
		r.Relay, err = tfhttp.StartRelay("127.0.0.1:0", c)
		daemon = "http://" + r.Relay
	}
	if err == nil {
		r.StateURL, err = tfhttp.Point(env, daemon, r.leaser.Lease().Grant, module, r.spec.CACert)
	}
	return err
}
