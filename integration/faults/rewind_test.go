package faults_test

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/client"
)

func snapshotConsul(t *testing.T, c *cluster.Cluster) (restore func()) {
	snapshots := c.ConsulAdmin().Snapshot()
	stream, _, err := snapshots.Save(nil)
	rig.Must(0, err)(t)
	defer stream.Close()
	saved := rig.Must(io.ReadAll(stream))(t)
	return func() {
		rig.Eventually(t, "Consul to restore", func() bool {
			return snapshots.Restore(nil, bytes.NewReader(saved)) == nil
		})
	}
}

func TestTokensRiseAfterAStoreIsPutBackToItsOwnSnapshot(t *testing.T) {
	t.Parallel()
	for kind, snapshot := range map[cluster.Kind]func(*testing.T, *cluster.Cluster) func(){
		cluster.Etcd:   func(_ *testing.T, c *cluster.Cluster) func() { return c.SnapshotEtcd() },
		cluster.Consul: snapshotConsul,
	} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			store := cluster.Start(t, kind, cluster.Options{})
			options := rig.DaemonOptions{Store: store.Spec("lockd")}
			running, last := rig.StartDaemon(t, options), map[string]uint64{}
			cycle := func(d *rig.Daemon, name string) {
				l := rig.Must(d.Client.Acquire(t.Context(), name, client.Request{}))(t)
				rig.Must(0, l.Release(t.Context()))(t)
				if l.Token <= last[name] {
					t.Errorf("%s has token %d after %d", name, l.Token, last[name])
				}
				last[name] = l.Token
			}
			cycle(running, "old")
			restore := snapshot(t, store)
			for _, name := range []string{"old", "old", "new", "new"} {
				cycle(running, name)
			}
			restore()
			running.AwaitReady()
			if len(running.History("old")) != 1 {
				t.Fatal("the store was not put back")
			}
			cycle(running, "old")
			cycle(rig.StartDaemon(t, options), "new")
		})
	}
}

func TestRiskyEtcdIsWarnedOf(t *testing.T) {
	t.Parallel()
	const loses, fills = "can lose a write", "LOCKD_ETCD_METRICS_URL"
	store := cluster.Start(t, cluster.Etcd, cluster.Options{})
	version := rig.Must(store.EtcdAdmin().Status(t.Context(), store.Nodes[0].Endpoint))(t).Version
	if !strings.HasPrefix(version, "3.4.1") {
		programs.Lacks(t, "an etcd from 3.4.10 to 3.4.19, and the one on PATH is "+version)
	}
	// The warning about the quota comes last, so it shows that the other has had its turn.
	hidden := []string{fills + "=http://" + store.Nodes[0].Endpoint + "/elsewhere"}
	lone := rig.StartDaemon(t, rig.DaemonOptions{Store: store.Spec("lockd"), Env: hidden})
	lone.AwaitOutput(fills)
	three := cluster.Start(t, cluster.Etcd, cluster.Options{Nodes: 3})
	sound := rig.StartDaemon(t, rig.DaemonOptions{Store: three.Spec("lockd"), Env: hidden})
	sound.AwaitOutput(fills)
	if !strings.Contains(lone.Output(), loses) || strings.Contains(sound.Output(), loses) {
		t.Error("one member should be warned of, and three should not")
	}
}
