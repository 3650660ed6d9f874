package stops

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/lease"
)

// measure reports the median and the worst of a delay, in place of the time of a round.
func measure(b *testing.B, delay func() time.Duration) {
	var delays []time.Duration
	for b.Loop() {
		delays = append(delays, delay())
	}
	rig.ReportDelays(b, "ms", delays)
}

// sleeper starts a run that ends on SIGINT, or with deaf only on SIGKILL, and returns once it is under way.
// died waits for the command's death, which closes a pipe that only the command holds.
func sleeper(b *testing.B, d *rig.Daemon, deaf bool, flags ...string) (died func() time.Time) {
	script := `exec 3>alive; exec sleep 600`
	if deaf {
		script = `trap "" INT; ` + script
	}
	cmd := d.Command("lockd", slices.Concat([]string{"run", name}, flags, []string{"--", "sh", "-c", script})...)
	err := syscall.Mkfifo(cmd.Dir+"/alive", 0o600)
	if err != nil {
		b.Fatal(err)
	}
	run := rig.Start(b, cmd)
	alive := rig.Must(os.Open(cmd.Dir + "/alive"))(b)
	return func() time.Time {
		defer run.ExitCode()
		defer alive.Close()
		rig.Must(io.ReadAll(alive))(b)
		return time.Now()
	}
}

// BenchmarkStopLateness measures from the moment at which a stop is due until the command has died of its signal.
// The timers' figures count from before lockd run was started, so they include its start-up.
// The cancel comes at the worst time: a new lease waits 100 ms before it listens for one.
func BenchmarkStopLateness(b *testing.B) {
	d := rig.StartDaemon(b, rig.DaemonOptions{})
	const limit = time.Second
	for _, flag := range []string{"soft-timeout", "timeout"} {
		b.Run(flag, func(b *testing.B) {
			measure(b, func() time.Duration {
				due := time.Now().Add(limit)
				return sleeper(b, d, flag == "timeout", "--"+flag, limit.String())().Sub(due)
			})
		})
	}
	b.Run("cancel", func(b *testing.B) {
		measure(b, func() time.Duration {
			died := sleeper(b, d, false)
			due := time.Now()
			rig.Must(d.Client.Cancel(b.Context(), name, lease.Intervention{}))(b)
			return died().Sub(due)
		})
	})
}

// BenchmarkWatchedStopLateness measures the same for a process that the daemon itself watches and signals.
func BenchmarkWatchedStopLateness(b *testing.B) {
	d := rig.StartDaemon(b, rig.DaemonOptions{})
	for _, c := range []struct {
		name, script, limits string
		due                  func(lease.Lease) time.Time
	}{
		{"soft-timeout", "", `"soft_timeout": "1s"`, func(l lease.Lease) time.Time { return l.SoftDeadline }},
		{"timeout", `trap "" INT; `, `"timeout": "1s"`, func(l lease.Lease) time.Time { return l.Deadline }},
		{"cancel", "", `"timeout": "1h"`, func(lease.Lease) time.Time {
			due := time.Now()
			rig.Must(d.Client.Cancel(b.Context(), name, lease.Intervention{}))(b)
			return due
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			measure(b, func() time.Duration {
				p := rig.Start(b, d.Command("sh", "-c", c.script+"exec sleep 600"))
				request := fmt.Sprintf(`{"pid": %d, %s}`, p.Find("sleep").PID, c.limits)
				//nolint:bodyclose // the next line closes it
				granted := rig.Must(http.Post(d.Addr+"/v1/locks/"+name, "application/json",
					strings.NewReader(request)))(b)
				granted.Body.Close()
				due := c.due(d.AwaitHolder(name))
				p.ExitCode()
				defer d.AwaitFree(name)
				return time.Since(due)
			})
		})
	}
}
