package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/lockd/lockd/internal/adapter/pulumi"
	"github.com/lockd/lockd/internal/adapter/terragrunt"
	"github.com/lockd/lockd/internal/adapter/tflock"
	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/internal/tfconfig"
	"github.com/lockd/lockd/pkg/lease"
)

// job is what a run makes of its command.
type job struct {
	// name is empty if the run takes no lease.
	name      string
	argv      []string
	lock      backendLock
	terraform tfconfig.Command
	// daemon is where the http backend that gave the name points.
	daemon       string
	isTerragrunt bool
}

// chooseJob looks after a backend's lock only under the name that the backend gives: under two names, each run would
// take the other's lock for a dead one's.
func (s *supervisor) chooseJob(ctx context.Context) (job, error) {
	found, err := s.spec.findJob()
	if name := s.spec.Name; name != "" {
		if err == nil && found.name == name {
			return found, nil
		}
		if err == nil && found.lock.get() != nil {
			s.out.say("under the name %s the backend's own lock is left to %s, and does not free itself; leave the name out, and lockd looks after it as %s",
				name, filepath.Base(s.spec.Argv[0]), found.name)
		}
		return job{name: name, argv: s.spec.Argv, terraform: found.terraform}, nil
	}
	if err == nil && found.daemon != "" {
		own, clientErr := s.spec.client()
		if clientErr != nil {
			return found, clientErr
		}
		if ours, err := sharesStore(ctx, own, found.daemon); ours || err != nil {
			return found, err
		}
		err = errOtherServer
	}
	if err != nil {
		example := "lockd run NAME -- " + text.ShellWord(s.spec.Argv[0])
		if s.spec.Unit {
			example = "lockd run NAME -- terragrunt"
		}
		err = fmt.Errorf("%w. Otherwise give one NAME (%s …): lockd then queues the run and stops it gently, and leaves any other lock to the tool", err, example)
	}
	return found, err
}

var errOtherServer = errors.New("the http backend does not point at this lockd")

// findJob reads the command line and the folder, and calls nobody.
func (s Spec) findJob() (j job, err error) {
	j = job{argv: s.Argv, terraform: tfconfig.Parse(s.Argv)}
	switch program := s.Argv[0]; {
	case s.Unit, process.IsTerraform(program):
		j.terraform = tfconfig.ParseTerraform(s.Argv)
		err = j.findState()
	case terragrunt.Is(program):
		j.isTerragrunt = true
	case filepath.Base(program) == "pulumi":
		j.lock.Pulumi, err = pulumi.New(s.Argv)
	default:
		err = fmt.Errorf("lockd cannot see into %s, so it cannot tell which state to lock; "+
			"put `lockd run --` directly before terraform, tofu, terragrunt or pulumi, inside any script or wrapper", program)
	}
	if lock := j.lock.get(); lock != nil {
		j.name = lock.Name()
	}
	return j, err
}

func (j *job) findState() error {
	locking := j.terraform.Locking()
	if locking == tfconfig.Stateless {
		return nil
	}
	state, err := j.terraform.State()
	if err != nil {
		return err
	}
	if address, isHTTP := httpAddress(j.terraform, state); isHTTP {
		daemon, name, couldBe := tfconfig.SplitAddress(address)
		switch {
		case address == "":
			return errors.New("the http backend has no address, so it gives no name")
		case !couldBe || lease.CheckName(name) != nil:
			return errOtherServer
		}
		j.daemon, j.name = daemon, name
		return nil
	}
	switch {
	case locking == tfconfig.Unlocked:
		return nil
	case state.Type == "s3":
		j.lock.S3, err = tflock.New(j.terraform, state)
	case state.Type == "":
		err = fmt.Errorf("there is no initialised backend in %s; run init first", state.Source)
	default:
		err = fmt.Errorf("the backend in %s is %q, and lockd can look after the lock of \"s3\" only", state.Source, state.Type)
	}
	switch {
	case j.terraform.IsInit():
		return nil // it may be moving to a backend that will do, and it keeps its own locking
	case err == nil && locking == tfconfig.Replaceable:
		j.argv, err = j.terraform.WithoutLock()
	}
	return err
}

// httpAddress returns that of the http backend which a command will open, if it will open one.
func httpAddress(c tfconfig.Command, state tfconfig.State) (address string, isHTTP bool) {
	address, isHTTP = state.HTTPSetting(tfconfig.Address), state.Type == "http"
	if c.IsInit() {
		backend, _ := c.Backend() // Terraform will say what is wrong with it
		isHTTP = slices.Contains(backend.Types, "http")
		for _, setting := range backend.Settings {
			if setting.Key == tfconfig.Address {
				address = setting.Value
			}
		}
	}
	return cmp.Or(address, os.Getenv(tfconfig.VariableOf(tfconfig.Address))), isHTTP
}
