package stores_test

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/pkg/backend"
)

func TestEtcdPastItsQuotaIsFullButKeepsPulses(t *testing.T) {
	t.Parallel()
	onEach(t, etcds, cluster.Options{QuotaBytes: 4 << 20}, func(t *testing.T, c *cluster.Cluster) {
		s := open(t, c.Spec("lockd"))
		commit(t, s, putTxn("pulse", time.Hour))
		for i := 0; ; i++ {
			key := strconv.Itoa(i)
			// With the condition, this is not a bulk value, which would be turned away sooner.
			_, err := s.Commit(t.Context(), backend.Txn{
				If:   []backend.Condition{{Key: key}},
				Puts: []backend.Put{{Key: key, Value: make([]byte, 256<<10)}},
			})
			full := errors.Is(err, backend.ErrFull)
			written := exists(t, s, key)
			if written == full || i == 1000 {
				t.Fatalf("commit %d gave %v; written: %v", i, err, written)
			}
			if full {
				break
			}
		}
		_, err := s.Commit(t.Context(), putTxn("another", time.Hour))
		if !errors.Is(err, backend.ErrFull) {
			t.Errorf("a new pulse gave %v", err)
		}
		c.Nodes[0].Restart() // in a new term, a renewal wants a new lease, for which there is no room
		renewHeartbeatKey(t, s)
		// Whether a full store can delete depends on its version.
		_, err = s.Commit(t.Context(), backend.Txn{Deletes: []string{"0"}})
		if errors.Is(err, backend.ErrFull) != exists(t, s, "0") {
			t.Errorf("a delete gave %v, which a read contradicts", err)
		}
	})
}

func TestEtcdWatchEndsIfItsChangesWereCompactedAway(t *testing.T) {
	t.Parallel()
	onEach(t, etcds, cluster.Options{}, func(t *testing.T, c *cluster.Cluster) {
		s := open(t, c.Spec("lockd"))
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		err := s.Watch(ctx, "", func([]backend.Item) {
			commit(t, s, putTxn("missed", 0))
			revision, err := s.Commit(ctx, putTxn("later", 0))
			must(t, err)
			must(t, errorOf(c.EtcdAdmin().Compact(ctx, int64(revision))))
		})
		if !errors.Is(err, rpctypes.ErrCompacted) {
			t.Fatalf("Watch gave %v", err)
		}
		w := watch(t, s)
		commit(t, s, putTxn("seen", 0))
		got := receive(t, w.changes)
		if got.Key != "seen" {
			t.Errorf("a new watch shows %+v", got)
		}
	})
}

func TestEtcdStoreLearnsTheShortestTTL(t *testing.T) {
	t.Parallel()
	onEach(t, etcds, cluster.Options{ElectionTimeout: 2 * time.Second}, func(t *testing.T, c *cluster.Cluster) {
		s := open(t, c.Spec("lockd"))
		commit(t, s, putTxn("pulse", time.Second))
		got := s.RoundTTL(time.Second)
		if got != 3*time.Second {
			t.Errorf("RoundTTL = %v, want one and a half election timeouts", got)
		}
	})
}

// A leader whose disk stalled may revoke the leases that it timed.
// A pause does not bring that about, so the test revokes.
func TestEtcdPulseRenewedAfterAnElectionIsOutOfTheOldLeadersReach(t *testing.T) {
	t.Parallel()
	onEach(t, etcds, cluster.Options{}, func(t *testing.T, c *cluster.Cluster) {
		s := open(t, c.Spec("lockd"))
		commit(t, s, putTxn("pulse", time.Hour))
		before, err := c.EtcdAdmin().Leases(t.Context())
		must(t, err)
		c.Nodes[0].Restart()
		renewHeartbeatKey(t, s)
		_, err = c.EtcdAdmin().Revoke(t.Context(), before.Leases[0].ID)
		if !errors.Is(err, rpctypes.ErrLeaseNotFound) {
			must(t, err)
		}
		items, err := s.Get(t.Context(), "pulse")
		if err != nil || string(items[0].Value) != "value" || items[0].Expires.IsZero() {
			t.Errorf("the pulse is %+v (%v)", items, err)
		}
	})
}
