package faults_test

import (
	"net/http"
	"os/exec"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
)

// embedded stands beside the kinds of cluster.
const embedded cluster.Kind = "embedded"

// fleet is daemons on one store, with a link that can fail on either side of each.
type fleet struct {
	kind    cluster.Kind
	cluster *cluster.Cluster // nil for the embedded store
	daemons []*daemon
	// The trap that is set between clients and daemons, and the one between daemons and the store.
	frontTrap, backTrap atomic.Pointer[trap]
}

// daemon differs from the rig's in that its program may be a mutant.
type daemon struct {
	*rig.Process
	program, listen, store string
	front, back            *link
}

// startFleet starts three daemons on three nodes, or one daemon on the embedded store.
func startFleet(t *testing.T, kind cluster.Kind, program string) *fleet {
	f := &fleet{kind: kind}
	if kind == embedded {
		f.daemons = []*daemon{{store: t.TempDir()}}
	} else {
		f.cluster = cluster.Start(t, kind, cluster.Options{Nodes: 3})
		for i := range f.cluster.Nodes {
			back := newLink(t, &f.backTrap, rotated(f.cluster.Endpoints(), i)...)
			f.daemons = append(f.daemons, &daemon{back: back, store: f.cluster.Spec("lockd", back.endpoints...)})
		}
	}
	for _, d := range f.daemons {
		d.program, d.listen = program, cluster.FreeAddress()
		d.front = newLink(t, &f.frontTrap, d.listen)
		d.start(t)
	}
	f.awaitReady(t)
	return f
}

func rotated(items []string, first int) []string {
	first %= len(items)
	return append(items[first:len(items):len(items)], items[:first]...)
}

// addrs returns the URLs by which clients reach the daemons.
func (f *fleet) addrs() (addrs []string) {
	for _, d := range f.daemons {
		addrs = append(addrs, "http://"+d.front.endpoints[0])
	}
	return addrs
}

func (f *fleet) awaitReady(t *testing.T) {
	for _, d := range f.daemons {
		d.await(t, "/readyz")
	}
}

func (d *daemon) start(t *testing.T) {
	cmd := exec.Command(d.program, "serve", "--listen", d.listen, "--store", d.store)
	cmd.Env = rig.Env(t)
	d.Process = rig.Start(t, cmd)
	d.await(t, "/healthz")
}

func (d *daemon) kill() {
	d.Signal(syscall.SIGKILL)
	d.ExitCode()
}

func (d *daemon) await(t *testing.T, probe string) {
	rig.Eventually(t, "a daemon to pass "+probe, func() bool {
		if d.Ended() {
			t.Fatal("a daemon has ended by itself")
		}
		a, err := request{method: http.MethodGet, path: probe}.send(t.Context(), "http://"+d.listen, rig.Patience)
		return err == nil && a.status == http.StatusOK
	})
}
