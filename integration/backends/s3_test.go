package backends

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/cell/celltest"
	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/driver/s3"
)

func (servers awsServers) backend(locking s3Locking) backend {
	return backend{newState: func(t testing.TB) backendState { return servers.newPlace(t).state(locking, "") }}
}

func TestS3(t *testing.T) {
	t.Parallel()
	servers := startAWS(t)
	for name, locking := range s3Lockings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testPromises(t, servers.backend(locking))
		})
	}
}

func TestS3Cells(t *testing.T) {
	t.Parallel()
	servers := startAWS(t)
	motoS3, motoDynamoDB := cluster.StartMoto(t)
	file := func(server *cluster.MinIO, more string) func(*testing.T) cell.Cell {
		return func(t *testing.T) cell.Cell {
			return s3Cell(t, server, fmt.Sprintf(`"use_lockfile": true, "bucket": %q%s`, server.NewBucket(t), more))
		}
	}
	item := func(server *cluster.DynamoDB) func(*testing.T) cell.Cell {
		return func(t *testing.T) cell.Cell {
			const settings = `"bucket": "b", "dynamodb_table": %q, "dynamodb_endpoint": %q`
			return s3Cell(t, servers.minio, fmt.Sprintf(settings, server.NewTable(t), server.URL))
		}
	}
	for name, emulator := range map[string]struct {
		open  func(*testing.T) cell.Cell
		flaws []celltest.Flaw
	}{
		"MinIO":          {open: file(servers.minio, "")},
		"MinIO with KMS": {open: file(servers.minio, `, "encrypt": true, "kms_key_id": "`+cluster.MinIOKMSKey+`"`)},
		"moto S3":        {file(motoS3, ""), []celltest.Flaw{celltest.Racy, celltest.IgnoresExpiry}},
		"moto DynamoDB":  {item(motoDynamoDB), []celltest.Flaw{celltest.Racy}},
		"dynalite":       {open: item(servers.dynamoDB)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			celltest.Run(t, emulator.open, emulator.flaws...)
		})
	}
}

func s3Cell(t *testing.T, server *cluster.MinIO, settings string) cell.Cell {
	config := fmt.Sprintf(`{"key": %q, "region": "us-east-1", "endpoint": %q, "use_path_style": true,
		"access_key": %q, "secret_key": %q, %s}`, s3StateKey, server.URL, server.AccessKey, server.SecretKey, settings)
	return rig.Must(s3.Cells(driver.Request{Config: []byte(config), Workspace: "default"}))(t)[0]
}

func BenchmarkS3Recovery(b *testing.B) {
	servers := startAWS(b)
	for _, name := range []string{"file", "item", "both"} {
		b.Run(name, func(b *testing.B) { measureRecovery(b, servers.backend(s3Lockings[name])) })
	}
}

// BenchmarkS3WrappedPlan compares a wrapped plan with a plain one, in pairs, where each call takes 50 ms more.
func BenchmarkS3WrappedPlan(b *testing.B) {
	servers := startAWS(b)
	for _, name := range []string{"file/no-daemon", "file/daemon", "item/no-daemon", "both/no-daemon"} {
		b.Run(name, func(b *testing.B) {
			locking, mode, _ := strings.Cut(name, "/")
			s := servers.newSite(b)
			if mode == "daemon" {
				s.withDaemon()
			}
			s.env = append(s.env, "HOME="+b.TempDir()) // one machine, which remembers that the server passed its test
			s.prepare(s3Lockings[locking], "")
			s.run("-- " + apply).Expect(0)
			s.alwaysVia(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
				time.Sleep(50 * time.Millisecond)
				server.ServeHTTP(w, r)
			})
			s.run("-- " + plan).Expect(0)
			timed := func(script string) time.Duration {
				cmd := s.command(script)
				began := time.Now()
				rig.Start(b, cmd).Expect(0)
				return time.Since(began)
			}
			var plain, wrapped []time.Duration
			for b.Loop() {
				plain = append(plain, timed("exec "+plan))
				wrapped = append(wrapped, timed("exec lockd run -- "+plan))
			}
			rig.ReportDelays(b, "plain-ms", plain) // this sorts them
			rig.ReportDelays(b, "wrapped-ms", wrapped)
			without, with := plain[len(plain)/2], wrapped[len(wrapped)/2]
			rig.Goal{
				What:    "a plan 50 ms from S3, " + name,
				Without: without.Round(time.Millisecond).String(),
				With:    with.Round(time.Millisecond).String(),
				Result:  with.Seconds() / without.Seconds(),
				Limit:   1.05,
			}.Print()
		})
	}
}
