package bench

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
)

const (
	turn = 2 * time.Second
	// settle lets a store finish what a turn has left behind, such as etcd leases to revoke.
	settle = 300 * time.Millisecond
)

// cycles counts how often clients, each with a name of its own, can lock and unlock in a second.
func cycles(b *testing.B, name string, clients int, lock locker) contender {
	return contender{name, func() float64 {
		defer time.Sleep(settle)
		var done atomic.Int64
		start := time.Now()
		together(b, clients, func(ctx context.Context, i int) error {
			for own := fmt.Sprint(name, "/", i); time.Since(start) < turn; done.Add(1) {
				unlock, err := lock(ctx, own)
				if err == nil {
					err = unlock()
				}
				if err != nil {
					return fmt.Errorf("%s: %w", own, err)
				}
			}
			return nil
		})
		return float64(done.Load()) / time.Since(start).Seconds()
	}}
}

func BenchmarkCyclesEmbedded(b *testing.B) {
	for _, clients := range []int{1, callers} {
		b.Run(fmt.Sprint(clients, "-clients"), func(b *testing.B) {
			etcd := cluster.Start(b, cluster.Etcd, cluster.Options{}).EtcdAdmin()
			current := cluster.Start(b, cluster.CurrentEtcd, cluster.Options{}).EtcdAdmin()
			consul := consulClient(b, cluster.Start(b, cluster.Consul, cluster.Options{}))
			takeTurns(b, "cycles/s",
				cycles(b, "lockd", clients, lockdLocker(rig.StartDaemon(b, rig.DaemonOptions{}))),
				cycles(b, "etcd", clients, etcdLocker(etcd)),
				cycles(b, "etcd-reused", clients, reusingEtcdLocker(etcd)),
				cycles(b, "current-etcd", clients, etcdLocker(current)),
				cycles(b, "consul", clients, consulLocker(consul)),
			).reportRatio(b, slices.Max, "etcd", "current-etcd", "consul")
		})
	}
}

// BenchmarkCyclesOnStore runs lockd on the very server whose own lock it is compared with.
func BenchmarkCyclesOnStore(b *testing.B) {
	for _, kind := range cluster.Kinds {
		b.Run(string(kind), func(b *testing.B) {
			store := cluster.Start(b, kind, cluster.Options{})
			var own locker
			if kind == cluster.Consul {
				own = consulLocker(consulClient(b, store))
			} else {
				own = etcdLocker(store.EtcdAdmin())
			}
			lockd := cycles(b, "lockd", callers, lockdLocker(lockdOn(b, store)))
			takeTurns(b, "cycles/s", lockd, cycles(b, "own", callers, own)).reportRatio(b, slices.Max, "own")
		})
	}
}

// handOver times the way from the start of a release to the grant to a waiter.
func handOver(b *testing.B, name string, lock locker) contender {
	// A shorter wait would meet etcd's 100 ms tick for new watches, and so flatter lockd.
	const queued = 160 * time.Millisecond
	return contender{name, func() float64 {
		unlock := rig.Must(lock(b.Context(), name))(b)
		defer func() { rig.Must(0, unlock())(b) }()
		return medianOf(15, func() time.Duration {
			released, unlockFirst := make(chan time.Time, 1), unlock
			time.AfterFunc(queued, func() {
				at := time.Now()
				err := unlockFirst()
				if err != nil {
					b.Error(err)
				}
				released <- at
			})
			unlock = rig.Must(lock(b.Context(), name))(b)
			granted := time.Now()
			return granted.Sub(<-released)
		})
	}}
}

func BenchmarkHandOver(b *testing.B) {
	etcd := cluster.Start(b, cluster.Etcd, cluster.Options{})
	current := cluster.Start(b, cluster.CurrentEtcd, cluster.Options{})
	consul := cluster.Start(b, cluster.Consul, cluster.Options{})
	takeTurns(b, "ms",
		handOver(b, "lockd", lockdLocker(rig.StartDaemon(b, rig.DaemonOptions{}))),
		handOver(b, "etcd", etcdLocker(etcd.EtcdAdmin())),
		handOver(b, "current-etcd", etcdLocker(current.EtcdAdmin())),
		handOver(b, "consul", consulAPILocker(consulClient(b, consul))),
		handOver(b, "lockd-on-etcd", lockdLocker(lockdOn(b, current))),
		handOver(b, "lockd-on-consul", lockdLocker(lockdOn(b, consul))),
	).reportRatio(b, slices.Min, "etcd", "current-etcd")
}
