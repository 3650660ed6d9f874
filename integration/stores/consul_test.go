package stores_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/pkg/backend"
)

func TestConsulPulseSurvivesItsAgentLeaving(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Consul, cluster.Options{Nodes: 3})
	eventually(t, func() error {
		return errorOf(open(t, c.Spec("lockd", c.Nodes[2].Endpoint)).Commit(t.Context(), putTxn("pulse", time.Hour)))
	})
	c.Nodes[2].Stop()
	eventually(t, func() error {
		node, _, err := c.ConsulAdmin().Catalog().Node("node2", nil)
		if node != nil {
			return errors.New("the agent is still in the catalog")
		}
		return err
	})
	renewHeartbeatKey(t, open(t, c.Spec("lockd")))
}

func TestConsulPulseLapsesWithOrWithoutAWatch(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Consul, cluster.Options{})
	watched, unwatched := open(t, c.Spec("watched")), open(t, c.Spec("unwatched"))
	commit(t, unwatched, putTxn("abandoned", ttl))
	commit(t, unwatched, putTxn("overdue", ttl))
	commit(t, watched, putTxn("pulse", ttl))
	got := receive(t, watch(t, watched).changes)
	if got.Exists() || !exists(t, unwatched, "abandoned") {
		t.Fatalf("the watch showed %+v, or was no quicker than Consul with an older pulse", got)
	}
	must(t, unwatched.Renew(t.Context(), "overdue"))
	eventually(t, func() error {
		if exists(t, unwatched, "abandoned") {
			return fmt.Errorf("an unwatched pulse of %v does not lapse", ttl)
		}
		return nil
	})
	must(t, unwatched.Renew(t.Context(), "overdue"))
	err := unwatched.Renew(t.Context(), "abandoned")
	if !errors.Is(err, backend.ErrLapsed) {
		t.Errorf("renewing a lapsed pulse gave %v", err)
	}
}
