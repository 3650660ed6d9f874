package stores_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/pkg/backend"
)

// ttl is the shortest that all stores give.
const ttl = 10 * time.Second

func TestDeadStoreGivesItsCauseAndComesBack(t *testing.T) {
	t.Parallel()
	onEach(t, cluster.Kinds, cluster.Options{}, func(t *testing.T, c *cluster.Cluster) {
		early := open(t, c.Spec("lockd"))
		commit(t, early, putTxn("pulse", time.Hour))
		w := watch(t, early)
		c.Nodes[0].Kill()
		err := receive(t, w.ended)
		if err == nil {
			t.Error("the watch ended with no reason")
		}
		late := open(t, c.Spec("lockd"))
		wantFailures(t, everyCall(t.Context(), late, "pulse"), c.Nodes[0].Endpoint+".*connection refused")
		wantFailures(t, everyCall(t.Context(), early, "pulse"), c.Nodes[0].Endpoint)

		c.Nodes[0].Restart()
		for _, s := range []backend.Store{early, late} {
			renewHeartbeatKey(t, s)
		}
	})
}

func TestHungStoreFailsEveryCall(t *testing.T) {
	t.Parallel()
	onEach(t, cluster.Kinds, cluster.Options{}, func(t *testing.T, c *cluster.Cluster) {
		s := open(t, c.Spec("lockd"))
		w := watch(t, s)
		c.Nodes[0].Pause()
		hurried, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		for name, err := range everyCall(hurried, s, "k") {
			if !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%s gave %v at its deadline", name, err)
			}
		}
		wantFailures(t, everyCall(t.Context(), s, "k"), c.Nodes[0].Endpoint)
		wantFailures(t, map[string]error{"the running watch": receive(t, w.ended)}, "no answer in time")
	})
}

func TestCallsMoveOnFromABadEndpoint(t *testing.T) {
	t.Parallel()
	onEach(t, cluster.Kinds, cluster.Options{}, func(t *testing.T, c *cluster.Cluster) {
		dead, hung := cluster.Start(t, cluster.Etcd, cluster.Options{}).Nodes[0], listen(t) // which never accepts
		dead.Kill()
		// Each store is new, so that its first call meets both.
		spec := c.Spec("lockd", dead.Endpoint, hung.Addr().String(), c.Nodes[0].Endpoint)
		commit(t, open(t, spec), putTxn("plain", 0))
		commit(t, open(t, spec), putTxn("pulse", time.Hour))
		must(t, open(t, spec).Renew(t.Context(), "pulse"))
		watch(t, open(t, spec))
	})
}

// The old leader stays away for longer than the TTL, so when it wakes it believes that the pulse has lapsed.
func TestRenewedPulseSurvivesTheLossOfTheLeader(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]struct{ begin, end func(*cluster.Node) }{
		"killed": {(*cluster.Node).Kill, (*cluster.Node).Restart},
		"paused": {(*cluster.Node).Pause, (*cluster.Node).Resume},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onEach(t, cluster.Kinds, cluster.Options{Nodes: 3}, func(t *testing.T, c *cluster.Cluster) {
				leader := c.Leader()
				holder := open(t, c.Spec("lockd", append([]string{leader.Endpoint}, c.Endpoints()...)...))
				keepWatching(t, open(t, c.Spec("lockd")))
				eventually(t, func() error { return errorOf(holder.Commit(t.Context(), putTxn("pulse", ttl))) })
				pace := time.Tick(ttl / 2)
				for beat := range 5 {
					<-pace
					switch beat {
					case 0:
						fault.begin(leader)
					case 3:
						fault.end(leader)
					}
					renewHeartbeatKey(t, holder)
				}
			})
		})
	}
}

func TestTimeWithoutAQuorumDoesNotCountAgainstAPulse(t *testing.T) {
	t.Parallel()
	onEach(t, cluster.Kinds, cluster.Options{Nodes: 3}, func(t *testing.T, c *cluster.Cluster) {
		survivor := c.Leader()
		s := open(t, c.Spec("lockd", survivor.Endpoint))
		keepWatching(t, s)
		eventually(t, func() error { return errorOf(s.Commit(t.Context(), putTxn("pulse", ttl))) })
		others := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *cluster.Node) bool { return n == survivor })
		for _, n := range others {
			n.Kill()
		}
		// The first round meets a leader that does not yet know that it is none.
		end := time.Now().Add(ttl + 2*time.Second)
		for ; time.Now().Before(end) && !t.Failed(); <-time.After(time.Second) {
			wantFailures(t, everyCall(t.Context(), s, "other"), survivor.Endpoint)
			wantFailures(t, map[string]error{"renewing the pulse": s.Renew(t.Context(), "pulse")}, survivor.Endpoint)
		}
		for _, n := range others {
			n.Restart()
		}
		renewHeartbeatKey(t, s)
	})
}

func TestCommitWhoseReplyIsLostIsUncertainAndKeepsItsPulse(t *testing.T) {
	t.Parallel()
	onEach(t, cluster.Kinds, cluster.Options{}, func(t *testing.T, c *cluster.Cluster) {
		const key = "the-uncertain-key"
		direct, lossy := open(t, c.Spec("lockd")), newLink(t, c.Nodes[0].Endpoint, key)
		w := watch(t, direct)
		// Both endpoints lose the first reply about the key, and no other, so a commit sent again would conflict.
		s := open(t, c.Spec("lockd", lossy.endpoint, lossy.endpoint))
		txn := putTxn(key, time.Hour)
		txn.If = []backend.Condition{{Key: key}}
		result := make(chan error)
		go func() { result <- errorOf(s.Commit(t.Context(), txn)) }()
		receive(t, w.changes)
		lossy.dropConnections()
		wantFailures(t, map[string]error{"Commit": receive(t, result)}, "")
		must(t, s.Close()) // which waits for whatever it does in the background
		must(t, direct.Renew(t.Context(), key))
	})
}

// renewHeartbeatKey renews the key "pulse" as a holder would, trying again until the store gives a verdict.
func renewHeartbeatKey(t *testing.T, s backend.Store) {
	t.Helper()
	eventually(t, func() error {
		err := s.Renew(t.Context(), "pulse")
		if errors.Is(err, backend.ErrLapsed) {
			t.Fatal(err)
		}
		return err
	})
}

// keepWatching watches all keys as a daemon would, starting again after an error.
func keepWatching(t *testing.T, s backend.Store) {
	go func() {
		for pace := time.Tick(100 * time.Millisecond); t.Context().Err() == nil; <-pace {
			_ = s.Watch(t.Context(), "", func([]backend.Item) {})
		}
	}()
}
