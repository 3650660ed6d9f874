package integration

import (
	"syscall"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/client"
)

// measureHandOver reports how long after the moment that free returns a queued waiter has its lease in hand.
func measureHandOver(b *testing.B, d *rig.Daemon, hold func(), free func() time.Time) {
	var delays []time.Duration
	for b.Loop() {
		hold()
		granted := make(chan time.Time, 1)
		go func() {
			l, err := d.Client.Acquire(b.Context(), name, client.Request{Wait: time.Minute})
			at := time.Now()
			if err != nil || l.Release(b.Context()) != nil {
				b.Errorf("the waiter failed: %v", err)
			}
			granted <- at
		}()
		d.AwaitWaiters(name, 1)
		freed := free()
		delays = append(delays, (<-granted).Sub(freed))
	}
	rig.ReportDelays(b, "ms", delays)
}

func BenchmarkDeathToFreeBesideTheSidecar(b *testing.B) {
	d, dir := rig.StartDaemon(b, rig.DaemonOptions{}), b.TempDir()
	rig.WriteFile(b, dir, "main.tf", emptyBackend+`resource "terraform_data" "thing" {}`)
	terraform := func(script string) *rig.Process {
		cmd := d.Command("sh", "-ec", `eval "$(lockd env "$0")"; `+script, name, programs.Find(b, "terraform"))
		cmd.Dir = dir
		return rig.Start(b, cmd)
	}
	terraform(`"$1" init; mkfifo answers`).Expect(0)
	var apply *rig.Process
	measureHandOver(b, d, func() {
		apply = terraform(`TF_INPUT=1 exec "$1" apply <> answers`)
		apply.AwaitOutput("Enter a value")
	}, func() time.Time {
		defer apply.Signal(syscall.SIGKILL)
		return time.Now()
	})
}

func BenchmarkExpiryLateness(b *testing.B) {
	d := rig.StartDaemon(b, rig.DaemonOptions{})
	var dead *client.Lease
	measureHandOver(b, d, func() {
		dead = rig.Must(d.Client.Acquire(b.Context(), name, client.Request{TTL: time.Second}))(b)
		dead.Detach()
	}, func() time.Time { return dead.ExpiresAt })
}
