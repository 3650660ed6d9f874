package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

const many = 10_000

// abandon takes a lease and sends no heartbeat.
func abandon(ctx context.Context, d *rig.Daemon, name string, ttl time.Duration) (*client.Lease, error) {
	l, err := d.Client.Acquire(ctx, name, client.Request{TTL: ttl, Operation: lease.OperationApply})
	if err == nil {
		l.Detach()
	}
	return l, err
}

func abandonInEtcd(ctx context.Context, etcd *clientv3.Client, name string, ttl time.Duration) error {
	granted, err := etcd.Grant(ctx, int64(ttl/time.Second))
	if err == nil {
		_, err = etcd.Put(ctx, name, "", clientv3.WithLease(granted.ID))
	}
	return err
}

// lapsing has many leases end within one second, and times the way from the last deadline until all are free.
func lapsing(
	b *testing.B, name string, take func(name string, ttl time.Duration) error, allFree func() bool,
) contender {
	return contender{name, func() float64 {
		last := time.Now().Add(25 * time.Second)
		forEach(b, many, func(i int) error {
			if time.Until(last) < 3*time.Second {
				return errors.New("taking the leases was too slow")
			}
			return take(fmt.Sprint("lapsing/", i), time.Until(last).Truncate(time.Second))
		})
		time.Sleep(time.Until(last))
		rig.Eventually(b, "all to be free", allFree)
		return milliseconds(time.Since(last))
	}}
}

func BenchmarkLapseTogether(b *testing.B) {
	d := rig.StartDaemon(b, rig.DaemonOptions{})
	etcd := cluster.Start(b, cluster.CurrentEtcd, cluster.Options{}).EtcdAdmin()
	takeTurns(b, "ms",
		lapsing(b, "lockd", func(name string, ttl time.Duration) error {
			_, err := abandon(b.Context(), d, name, ttl)
			return err
		}, func() bool { return metric(b, d, "lockd_leases_held") == 0 }),
		lapsing(b, "etcd", func(name string, ttl time.Duration) error {
			return abandonInEtcd(b.Context(), etcd, name, ttl)
		}, func() bool {
			left := rig.Must(etcd.Get(b.Context(), "lapsing/", clientv3.WithPrefix(), clientv3.WithLimit(1)))(b)
			return len(left.Kvs) == 0
		}),
	).reportRatio(b, slices.Min, "etcd")
}

// BenchmarkMemory weighs a server that has just started, and again just after it has granted many leases.
func BenchmarkMemory(b *testing.B) {
	weights := figures{}
	weigh := func(name string, pid int, take func(name string) error) {
		time.Sleep(time.Second)
		weights[name+"-idle-MiB"] = append(weights[name+"-idle-MiB"], memory(b, pid, "Rss"))
		forEach(b, many, func(i int) error { return take(fmt.Sprint("held/", i)) })
		weights[name+"-held-MiB"] = append(weights[name+"-held-MiB"], memory(b, pid, "Rss"))
	}
	for b.Loop() {
		d, server := rig.StartDaemon(b, rig.DaemonOptions{}), cluster.Start(b, cluster.CurrentEtcd, cluster.Options{})
		weigh("lockd", d.Cmd.Process.Pid, func(name string) error {
			_, err := abandon(b.Context(), d, name, time.Hour)
			return err
		})
		etcd := server.EtcdAdmin()
		weigh("etcd", server.Nodes[0].PID(), func(name string) error {
			return abandonInEtcd(b.Context(), etcd, name, time.Hour)
		})
		d.KillTree()
		server.Nodes[0].Kill()
	}
	b.ReportMetric(0, "ns/op")
	for unit, values := range weights {
		b.ReportMetric(median(values), unit)
	}
}

// BenchmarkScale shows how the cost of a call, a sweep and a start changes with what a store once held, and holds now.
func BenchmarkScale(b *testing.B) {
	const namesEver, heldNow = 1_000_000, 100_000
	d := rig.StartDaemon(b, rig.DaemonOptions{Args: []string{"--log-level", "warn"}})
	b.ReportMetric(0, "ns/op")
	report := func(stage string) {
		b.ReportMetric(cycles(b, stage, 1, lockdLocker(d)).measure(), stage+"-cycles/s")
		b.ReportMetric(medianOf(5, func() time.Duration {
			dead := rig.Must(abandon(b.Context(), d, "dead", time.Second))(b)
			rig.Must(0, rig.Must(lockdLocker(d)(b.Context(), "dead"))(b)())(b)
			return time.Since(dead.ExpiresAt)
		}), stage+"-expiry-ms")
		b.ReportMetric(memory(b, d.Cmd.Process.Pid, "Anonymous"), stage+"-heap-MiB")
		d.KillTree()
		start := time.Now()
		d.Launch()
		d.AwaitReady()
		b.ReportMetric(milliseconds(time.Since(start)), stage+"-start-ms")
	}
	report("empty")

	forEach(b, namesEver, func(i int) error {
		unlock, err := lockdLocker(d)(b.Context(), fmt.Sprint("once/", i))
		if err != nil {
			return err
		}
		return unlock()
	})
	report("used")

	held := make([]*client.Lease, heldNow)
	forEach(b, heldNow, func(i int) (err error) {
		held[i], err = abandon(b.Context(), d, fmt.Sprint("kept/", i), time.Hour)
		return err
	})
	report("held")
	start := time.Now()
	forEach(b, heldNow, func(i int) error { // fails if one was lost
		l, err := d.Client.Resume(b.Context(), held[i].Name, held[i].Secret)
		if err == nil {
			l.Detach()
		}
		return err
	})
	b.ReportMetric(heldNow/time.Since(start).Seconds(), "held-renewals/s")
}

// BenchmarkLongQueue has waiters join one name's queue, all at once, and then pass the lease down it.
func BenchmarkLongQueue(b *testing.B) {
	for _, waiters := range []int{100, 1000} {
		b.Run(fmt.Sprint(waiters), func(b *testing.B) {
			d := rig.StartDaemon(b, rig.DaemonOptions{})
			var joining, serving []float64
			for b.Loop() {
				unlock, start := rig.Must(lockdLocker(d)(b.Context(), "queue"))(b), time.Now()
				var inside atomic.Int64
				together(b, waiters+1, func(ctx context.Context, i int) error {
					if i == waiters {
						rig.Eventually(b, "the queue", func() bool {
							return metric(b, d, "lockd_waiters") == float64(waiters)
						})
						joining, start = append(joining, milliseconds(time.Since(start))/float64(waiters)), time.Now()
						return unlock()
					}
					unlock, err := lockdLocker(d)(ctx, "queue")
					if err != nil || inside.Add(1) != 1 || inside.Add(-1) != 0 {
						return errors.Join(err, errors.New("a waiter was not served alone"))
					}
					return unlock()
				})
				serving = append(serving, milliseconds(time.Since(start))/float64(waiters))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(joining), "ms/join")
			b.ReportMetric(median(serving), "ms/turn")
		})
	}
}
