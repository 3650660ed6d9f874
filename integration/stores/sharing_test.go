package stores_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/pkg/backend"
)

func TestPrefixesDoNotSeeEachOther(t *testing.T) {
	t.Parallel()
	onEach(t, cluster.Kinds, cluster.Options{}, func(t *testing.T, c *cluster.Cluster) {
		prefixes := []string{"a", "a/b", "ab", "lockd"}
		for _, prefix := range prefixes {
			commit(t, open(t, c.Spec(prefix)), putTxn("b/"+prefix, 0))
		}
		for _, prefix := range prefixes {
			items, err := open(t, strings.TrimSuffix(c.Spec(prefix), "/lockd")).List(t.Context(), "", "", 10)
			if err != nil || len(items) != 1 || items[0].Key != "b/"+prefix {
				t.Errorf("%s holds %v (%v)", prefix, items, err)
			}
		}
	})
}

// A store remembers what it last saw of a key, and another store makes that wrong.
func TestStoresShareKeysAndPulses(t *testing.T) {
	t.Parallel()
	onEach(t, cluster.Kinds, cluster.Options{}, func(t *testing.T, c *cluster.Cluster) {
		one, other := open(t, c.Spec("lockd")), open(t, c.Spec("lockd"))
		for _, step := range []struct {
			writer, renewer backend.Store
			txn             backend.Txn
			want            error
		}{
			{one, other, putTxn("k", time.Hour), nil},
			{one, other, putTxn("k", time.Hour), nil},
			{other, one, putTxn("k", 0), backend.ErrLapsed},
			{one, one, putTxn("k", time.Hour), nil},
			{other, one, putTxn("k", 0), backend.ErrLapsed},
			{other, other, putTxn("k", time.Hour), nil},
			{one, other, backend.Txn{Deletes: []string{"k"}}, backend.ErrLapsed},
		} {
			commit(t, step.writer, step.txn)
			err := step.renewer.Renew(t.Context(), "k")
			if !errors.Is(err, step.want) || exists(t, step.renewer, "k") != (step.txn.Puts != nil) {
				t.Fatalf("after %+v, Renew gave %v, want %v; or the key is not as written", step.txn, err, step.want)
			}
		}
	})
}

func TestUnusedLeasesAndSessionsAreFreed(t *testing.T) {
	t.Parallel()
	onEach(t, cluster.Kinds, cluster.Options{}, func(t *testing.T, c *cluster.Cluster) {
		s, other := open(t, c.Spec("lockd")), open(t, c.Spec("lockd"))
		for _, key := range []string{"kept", "deleted", "deleted elsewhere", "replaced", "made plain"} {
			commit(t, s, putTxn(key, time.Hour))
		}
		commit(t, s, backend.Txn{Deletes: []string{"deleted"}})
		for _, key := range []string{"deleted elsewhere", "replaced", "made plain"} {
			exists(t, other, key)
		}
		commit(t, other, backend.Txn{Deletes: []string{"deleted elsewhere"}})
		commit(t, other, putTxn("replaced", time.Hour))
		commit(t, other, putTxn("made plain", 0))
		refused := putTxn("kept", time.Hour)
		refused.If = []backend.Condition{{Key: "kept"}}
		_, err := s.Commit(t.Context(), refused)
		if !errors.Is(err, backend.ErrConflict) {
			t.Fatalf("Commit gave %v", err)
		}
		count := func() int {
			sessions, _, err := c.ConsulAdmin().Session().List(nil)
			must(t, err)
			return len(sessions)
		}
		if strings.HasPrefix(c.Spec(""), "etcd") {
			admin := c.EtcdAdmin()
			count = func() int {
				reply, err := admin.Leases(t.Context())
				must(t, err)
				return len(reply.Leases)
			}
		}
		eventually(t, func() error {
			n := count()
			if n != 2 {
				return fmt.Errorf("%d are left for 2 pulses", n)
			}
			return nil
		})
		must(t, errors.Join(s.Renew(t.Context(), "kept"), s.Renew(t.Context(), "replaced")))
	})
}
