package backends

import (
	"fmt"
	"net"
	"os/exec"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
)

// database is a site whose state is in a database of its own.
type database struct {
	*site
	server *cluster.Postgres
	name   string
}

func newDatabase(t testing.TB, server *cluster.Postgres, tool string) database {
	d := database{newSite(t).using(tool), server, server.NewDatabase(t)}
	// Each run names its own host, and init, which would keep one from the block, keeps none from a variable.
	d.initialise(backendState{block: `backend "pg" {}`, env: []string{
		"PG_CONN_STR=" + server.URL("127.0.0.1", d.name), "FAR=" + server.URL(cluster.PostgresOtherHost, d.name),
	}})
	return d
}

func (d database) isLocked() (locked bool) {
	err := d.server.Admin.QueryRow(`SELECT count(*) > 0 FROM pg_locks JOIN pg_database ON database = pg_database.oid
		WHERE locktype = 'advisory' AND datname = $1`, d.name).Scan(&locked)
	if err != nil {
		d.t.Fatal(err)
	}
	return locked
}

// cutOff drops all that is sent to the far address, so that the server learns nothing of its clients' end.
func cutOff(t testing.TB) (mend func()) {
	interfaces := rig.Must(net.Interfaces())(t)
	for _, found := range interfaces {
		if found.Flags&net.FlagUp != 0 && found.Flags&net.FlagLoopback == 0 {
			programs.Lacks(t, "a network namespace of its own, since it changes routes")
		}
	}
	route := func(verb string) {
		far := cluster.PostgresOtherHost + "/32"
		ip := exec.Command(programs.Find(t, "ip"), "route", verb, "blackhole", far, "table", "local")
		output, err := ip.CombinedOutput()
		if err != nil {
			t.Fatalf("ip route %s: %v\n%s", verb, err, output)
		}
	}
	route("add")
	return func() { route("del") }
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	server := cluster.StartPostgres(t)

	t.Run("a lost machine's lock ends, where a plain run's stays", func(t *testing.T) {
		t.Parallel()
		plain, terraform, tofu := newDatabase(t, server, "terraform"), newDatabase(t, server, "terraform"),
			newDatabase(t, server, "tofu")
		programs.Find(t, "terragrunt") // it starts OpenTofu through the shim
		tofu.Write("terragrunt.hcl", "")
		const far = "export PG_CONN_STR=$FAR; exec "
		runs := []*rig.Process{
			plain.atGate("a", far+apply),
			terraform.atGate("a", far+"lockd run --strict --ttl 4s -- "+apply),
			tofu.atGate("a", far+"lockd run --strict --ttl 4s -- terragrunt apply -auto-approve"),
		}
		// A live run keeps its lock for longer than its TTL.
		terraform.sh(plan+" -lock-timeout=5s").Expect(1, "Error acquiring the state lock")
		defer cutOff(t)()
		for _, run := range runs {
			run.KillTree()
		}
		rig.Eventually(t, "both locks to end", func() bool { return !terraform.isLocked() && !tofu.isLocked() })
		if !plain.isLocked() {
			t.Error("the plain run's lock has ended too, so the server has seen the kill")
		}
		terraform.run("-- " + apply).Expect(0)
	})

	t.Run("workspaces, a saved plan and doctor", func(t *testing.T) {
		t.Parallel()
		d := newDatabase(t, server, "tofu")
		d.run(`--strict -- "$TF" workspace new eu`).Expect(0)
		d.run("--strict -- " + plan + " -out=saved").Expect(0)
		d.run(`--strict -- "$TF" apply saved`).Expect(0, "1 added")
		d.sh("lockd doctor").Expect(0)
		d.sh(`PG_CONN_STR=$(echo "$PG_CONN_STR" | sed s/admin/nobody/) lockd doctor`).Expect(1, "nobody")
	})

	t.Run("a keep-alive of the database's own stays", func(t *testing.T) {
		t.Parallel()
		d := newDatabase(t, server, "terraform")
		d.standIn(`echo "options: [$PGOPTIONS]"`)
		d.run("--ttl 20s -- "+apply).Expect(0, "tcp_keepalives_idle=5")
		rig.Must(server.Admin.Exec(fmt.Sprintf("ALTER DATABASE %s SET tcp_keepalives_idle = 600", d.name)))(t)
		d.run("--ttl 20s -- "+apply).Expect(0, "options: []")
	})
}

// BenchmarkRecoveryOnPostgres measures from the loss of a run's machine until the server has freed its lock.
func BenchmarkRecoveryOnPostgres(b *testing.B) {
	const ttl = 4 * time.Second
	d := newDatabase(b, cluster.StartPostgres(b), "terraform")
	var pastTTL []time.Duration
	for b.Loop() {
		d.sh("rm -f a.*").Expect(0)
		victim := d.atGate("a", fmt.Sprintf("PG_CONN_STR=$FAR exec lockd run --ttl %s -- %s", ttl, apply))
		mend := cutOff(b)
		lost := time.Now()
		victim.KillTree()
		rig.Eventually(b, "the lock to end", func() bool { return !d.isLocked() })
		pastTTL = append(pastTTL, time.Since(lost)-ttl)
		mend()
	}
	rig.ReportDelays(b, "ms-past-ttl", pastTTL)
}
