package rig

import (
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

// DaemonOptions changes a daemon from one with no configuration on an embedded store of its own.
type DaemonOptions struct {
	Store string
	// Config is the text of its configuration file.
	Config    string
	Args, Env []string
}

// Daemon is a running lockd serve.
type Daemon struct {
	*Process
	// Addr is its URL, which a restart keeps.
	Addr       string
	ConfigFile string
	Client     *client.Client

	t       testing.TB
	options DaemonOptions
	listen  string
}

// StartDaemon returns once the daemon is ready.
func StartDaemon(t testing.TB, options DaemonOptions) *Daemon {
	t.Helper()
	d := LaunchDaemon(t, options)
	d.AwaitReady()
	return d
}

// LaunchDaemon does not wait for the daemon.
func LaunchDaemon(t testing.TB, options DaemonOptions) *Daemon {
	t.Helper()
	if options.Store == "" {
		options.Store = t.TempDir()
	}
	d := &Daemon{t: t, options: options, listen: cluster.FreeAddress()}
	d.ConfigFile = WriteFile(t, t.TempDir(), "lockd.yaml", options.Config)
	d.Addr = "http://" + d.listen
	d.Client = Must(client.New(client.Options{Addr: d.Addr}))(t)
	d.Launch()
	return d
}

// Launch restarts a daemon that has ended, with the same store and address. It does not wait for it.
func (d *Daemon) Launch() {
	d.t.Helper()
	args := []string{"serve", "--listen", d.listen, "--store", d.options.Store, "--config", d.ConfigFile}
	cmd := exec.Command(Binary(d.t), append(args, d.options.Args...)...)
	cmd.Env = Env(d.t, d.options.Env...)
	d.Process = Start(d.t, cmd)
}

// AwaitReady waits for /readyz.
func (d *Daemon) AwaitReady() {
	d.t.Helper()
	Eventually(d.t, "the daemon to be ready", func() bool {
		if d.Ended() {
			d.t.Fatal("the daemon has ended")
		}
		response, err := http.Get(d.Addr + "/readyz")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	})
}

// Crash kills the daemon with SIGKILL and starts it again.
func (d *Daemon) Crash() {
	d.t.Helper()
	d.KillTree()
	d.Launch()
	d.AwaitReady()
}

// Command returns a command, not yet started, that finds this daemon. A program named lockd is the one under test.
func (d *Daemon) Command(program string, args ...string) *exec.Cmd {
	d.t.Helper()
	if program == "lockd" {
		program = Binary(d.t)
	}
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Dir = Env(d.t, "LOCKD_ADDR="+d.Addr), d.t.TempDir()
	return cmd
}

// Lockd starts a lockd command against this daemon.
func (d *Daemon) Lockd(args ...string) *Process {
	d.t.Helper()
	return Start(d.t, d.Command("lockd", args...))
}

// Status shows a name.
func (d *Daemon) Status(name string) lease.Status {
	d.t.Helper()
	return Must(d.Client.Status(d.t.Context(), name))(d.t)
}

// AwaitHolder waits until a name is held, and returns its first lease.
func (d *Daemon) AwaitHolder(name string) lease.Lease {
	d.t.Helper()
	var holders []lease.Lease
	Eventually(d.t, name+" to be held", func() bool {
		holders = d.Status(name).Holders
		return len(holders) > 0
	})
	return holders[0]
}

// AwaitWaiters waits until a name's queue has n waiters.
func (d *Daemon) AwaitWaiters(name string, n int) {
	d.t.Helper()
	Eventually(d.t, "the queue of "+name, func() bool { return len(d.Status(name).Waiters) == n })
}

// AwaitFree waits until nobody holds a name, and returns the lease that ended last.
func (d *Daemon) AwaitFree(name string) lease.Ended {
	d.t.Helper()
	Eventually(d.t, name+" to be free", func() bool { return len(d.Status(name).Holders) == 0 })
	history := d.History(name)
	if len(history) == 0 {
		d.t.Fatalf("%s was never held", name)
	}
	return history[0]
}

// History returns a name's ended leases, newest first.
func (d *Daemon) History(name string) []lease.Ended {
	d.t.Helper()
	return Must(d.Client.History(d.t.Context(), name, lease.Page{Limit: 1000}))(d.t).Leases
}

// State returns a version of a name's state, the current one for 0.
func (d *Daemon) State(name string, version uint64) string {
	d.t.Helper()
	var state strings.Builder
	err := d.Client.ReadState(d.t.Context(), name, version, &state)
	if err != nil {
		d.t.Fatal(err)
	}
	return state.String()
}
