// Package doctor says what lockd would do in each stack, and whether it can. It changes no state.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/driver/drivers"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/tfconfig"
	"github.com/lockd/lockd/internal/tfhttp"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

// examineTimeout bounds the calls for one stack.
const examineTimeout = 30 * time.Second

// Report is what is known of one stack. A field that does not apply is empty.
type Report struct {
	Dir     string `json:"dir"`
	Kind    string `json:"kind"`
	Backend string `json:"backend"`
	// Name is that of the lease.
	Name string `json:"name"`
	// Covered is set if lockd makes the lock free itself. Why says more, above all why not.
	Covered bool   `json:"covered"`
	Why     string `json:"why"`
	// Credentials is "work" or "fail". ConditionalWrites, Lock and Unclean are as in [driver.Health].
	Credentials       string `json:"credentials"`
	ConditionalWrites string `json:"conditional_writes"`
	Lock              string `json:"lock"`
	Unclean           string `json:"unclean"`
	// Daemon is the daemon's view of the name.
	Daemon string `json:"daemon"`
	// Problem says why a run would fail.
	Problem string `json:"problem"`
}

// Doctor examines stacks, several at once if need be.
type Doctor struct {
	// Client is nil if a run would use no daemon.
	Client *client.Client
	// Strict is as for lockd run.
	Strict bool
}

// Examine looks at a stack's backend and at the daemon.
func (d Doctor) Examine(ctx context.Context, s Stack) Report {
	ctx, cancel := context.WithTimeout(ctx, examineTimeout)
	defer cancel()
	r := Report{Dir: s.Dir, Kind: s.Kind}
	job := drivers.Inspect(s.argv())
	if s.Kind != "pulumi" && job.State.Type == "" {
		known := r.readBlock(&job, s)
		if !known {
			return r
		}
	}
	r.Backend = cmp.Or(job.State.Type, "local")
	stored := d.examineStored(ctx, job, &r)
	if !stored {
		d.examineBackend(ctx, job, &r)
	}
	if d.Client != nil {
		d.askDaemon(ctx, &r)
	}
	return r
}

// readBlock takes the backend from its block, for a folder that is not initialised. It reports whether that worked.
func (r *Report) readBlock(job *drivers.Job, s Stack) bool {
	declared, err := job.Terraform.DeclaredState()
	switch {
	case err != nil:
		r.Why = err.Error()
	case declared.Type == "" && s.Kind == "terragrunt" && s.workingDir() == s.Dir:
		r.Why = "Terragrunt gives the backend at init; run `terragrunt init`, and ask again"
	default:
		job.State = declared
		if declared.Type != "" {
			r.Why = "read from the backend block, as the folder is not initialised"
		}
		return true
	}
	r.Backend = cmp.Or(declared.Type, "unknown")
	return false
}

func (r *Report) addReason(why string) { r.Why = strings.TrimSuffix(why+"; "+r.Why, "; ") }

// examineStored reports whether the state is one that lockd stores, or would under a NAME.
func (d Doctor) examineStored(ctx context.Context, job drivers.Job, r *Report) bool {
	address, isHTTP := job.HTTPAddress()
	if isHTTP && address == "" && tfhttp.WrapperVariable() == "" {
		r.Covered = d.Client != nil
		r.addReason("it has no address: under `lockd run NAME` a daemon stores its state, " +
			"and else a wrapper must give one")
		return true
	}
	daemon, name, couldBe := tfconfig.SplitAddress(address)
	if !isHTTP || !couldBe || d.Client == nil {
		return false
	}
	ours, _ := tfhttp.SharesStore(ctx, d.Client, daemon) // askDaemon reports one that is down
	if ours {
		r.Name, r.Covered = name, true
		r.addReason("lockd stores and fences its state")
	}
	return ours
}

func (d Doctor) examineBackend(ctx context.Context, job drivers.Job, r *Report) {
	found, err := job.FindLock(time.Duration(lease.DefaultPolicy().TTL.Value))
	if r.Kind == "pulumi" {
		r.Backend = "pulumi"
	}
	r.Name = found.Name
	if err == nil && found.Lock == nil {
		_ = r.check(ctx, found.Target) // only a Lock can be unsupported
		r.addReason("its own lock frees itself")
		return
	}
	if err == nil {
		err = r.check(ctx, found.Target)
	}
	r.Covered = err == nil
	if err != nil {
		r.addReason(err.Error())
	}
	if err != nil && d.Strict {
		r.Problem = cmp.Or(r.Problem, "a dead run would leave its lock, which --strict refuses")
	}
}

// check fills in the target's health. It returns why a run would leave the locking to the tool, if it would.
func (r *Report) check(ctx context.Context, target driver.Target) error {
	if target.Check == nil {
		return nil
	}
	health, err := target.Check(ctx)
	r.Credentials, r.ConditionalWrites = "work", health.ConditionalWrites
	r.Lock, r.Unclean = health.Lock, health.Unclean
	if err != nil {
		r.Credentials, r.Problem = "fail", err.Error()
	}
	_, unsupported := errors.AsType[*leaser.Unsupported](err)
	switch {
	case unsupported: // the tool is left to try, but has the same credentials
		return errors.New("lockd cannot reach its lock")
	case health.ConditionalWrites == "ignored":
		return errors.New("the server ignores conditional writes, so no lock on it keeps anyone out")
	}
	return nil
}

func (d Doctor) askDaemon(ctx context.Context, r *Report) {
	var status lease.Status
	var err error
	if r.Name == "" {
		_, err = d.Client.StoreID(ctx)
	} else {
		status, err = d.Client.Status(ctx, r.Name)
	}
	switch {
	case err != nil:
		r.Daemon, r.Problem = "fails", cmp.Or(r.Problem, err.Error())
	case len(status.Holders) > 0:
		holders := describe.Holders(r.Name, status.Holders, time.Now())
		r.Daemon = fmt.Sprintf("%s; %d waiting", holders, len(status.Waiters))
	case r.Name != "":
		r.Daemon = "no lease"
	}
	if status.Previous != nil {
		r.Unclean = cmp.Or(r.Unclean, describe.Previous(*status.Previous, time.Now()))
	}
}
