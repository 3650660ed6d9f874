package cluster

import (
	"database/sql"
	"fmt"
	"net"
	"os"
	"os/exec"
	"testing"

	_ "github.com/lib/pq" // registers the driver "postgres"

	"github.com/lockd/lockd/integration/internal/programs"
)

// PostgresOtherHost is a second loopback address at which a [Postgres] listens, for tests that cut it off.
const PostgresOtherHost = "127.0.0.77"

// Postgres is a running server that trusts everyone.
type Postgres struct {
	*Node
	// Admin is connected as the superuser.
	Admin *sql.DB
}

// StartPostgres returns once it takes queries. It skips the test if the program is missing; see programs.Find.
func StartPostgres(t testing.TB) *Postgres {
	t.Helper()
	initdb, server := programs.Find(t, "initdb"), programs.Find(t, "postgres")
	var asUser []string
	if os.Geteuid() == 0 { // Postgres refuses to run as root
		asUser = []string{programs.Find(t, "unshare"), "--map-user=1", "--map-group=1", "--ipc"}
	}
	p := &Postgres{Node: StartServer(t, "postgres", func(endpoint, dir string) []string {
		create := append(asUser, initdb, "--no-sync", "--no-locale", "-A", "trust", "-U", "admin", dir+"/data")
		output, err := exec.Command(create[0], create[1:]...).CombinedOutput()
		if err != nil {
			t.Fatalf("initdb: %v\n%s", err, output)
		}
		host, port, _ := net.SplitHostPort(endpoint)
		return append(asUser, server, "-D", dir+"/data", "-F", "-k", "", "-p", port, "-h", host+","+PostgresOtherHost,
			"-c", "dynamic_shared_memory_type=mmap")
	})}
	admin, err := sql.Open("postgres", p.URL("127.0.0.1", "postgres"))
	must(t, err)
	t.Cleanup(func() { admin.Close() })
	await(t, "Postgres", admin.Ping)
	p.Admin = admin
	return p
}

// URL is the connection string of a database.
func (p *Postgres) URL(host, database string) string {
	return fmt.Sprintf("postgres://admin@%s:%d/%s?sslmode=disable", host, p.clientPort, database)
}

// NewDatabase makes one more database, so that tests can share the server.
func (p *Postgres) NewDatabase(t testing.TB) string {
	t.Helper()
	name := randomName("d")
	_, err := p.Admin.Exec("CREATE DATABASE " + name)
	if err != nil {
		t.Fatal(err)
	}
	return name
}
