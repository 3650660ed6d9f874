package faults_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/lease"
)

// BenchmarkHandOverAfterSilence reports how long after the TTL the waiter is granted. The holder dies just after
// a renewal, which is the worst case.
func BenchmarkHandOverAfterSilence(b *testing.B) {
	handOver(b, "ms-past-TTL", func(b *testing.B, d *rig.Daemon, name string) (die func() time.Time) {
		acquire := acquireOf(name, lease.Request{TTL: lease.Duration(workerTTL)})
		grant := rig.Must(decode[lease.Lease](acquire.expect(b, d, http.StatusOK)))(b)
		return func() time.Time {
			time.Sleep(rand.N(time.Second / 2)) // or every round would be in step with the store's own timer
			sent := time.Now()
			acquire.then(http.MethodPut).expect(b, d, http.StatusOK)
			return sent.Add(time.Duration(grant.TTL))
		}
	})
}

// BenchmarkHandOverAfterKill reports how long after SIGKILL to a watched process the waiter is granted.
func BenchmarkHandOverAfterKill(b *testing.B) {
	handOver(b, "ms-past-kill", func(b *testing.B, d *rig.Daemon, name string) (die func() time.Time) {
		run := rig.Start(b, exec.Command("sleep", "3600"))
		watched := fmt.Appendf(nil, `{"pid": %d}`, run.Process.Pid)
		request{method: http.MethodPost, path: "/v1/locks/" + name, body: watched}.expect(b, d, http.StatusOK)
		return func() time.Time {
			killed := time.Now()
			run.Signal(syscall.SIGKILL)
			return killed
		}
	})
}

// handOver queues on one daemon behind a holder on another. die returns the time from which to count.
func handOver(b *testing.B, unit string, hold func(*testing.B, *rig.Daemon, string) (die func() time.Time)) {
	for _, kind := range cluster.Kinds {
		b.Run(string(kind), func(b *testing.B) {
			store := cluster.Start(b, kind, cluster.Options{Nodes: 3})
			holders := rig.StartDaemon(b, rig.DaemonOptions{Store: store.Spec("lockd")})
			spec := store.Spec("lockd", rotated(store.Endpoints(), 1)...)
			waiters := rig.StartDaemon(b, rig.DaemonOptions{Store: spec})
			var delays []time.Duration
			for b.Loop() {
				name := strconv.Itoa(len(delays))
				die, wait := hold(b, holders, name), acquireOf(name, lease.Request{Wait: lease.Duration(rig.Patience)})
				grantedAt := make(chan time.Time)
				go func() {
					a, err := wait.send(b.Context(), waiters.Addr, 2*rig.Patience)
					if err != nil || a.status != http.StatusOK {
						b.Errorf("the waiter got %v, %v", a, err)
					}
					grantedAt <- time.Now()
				}()
				waiters.AwaitWaiters(name, 1)
				from := die()
				delays = append(delays, (<-grantedAt).Sub(from))
				wait.then(http.MethodDelete).expect(b, waiters, http.StatusNoContent)
			}
			rig.ReportDelays(b, unit, delays)
		})
	}
}
