package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

var churnFor = flag.Duration("churn", time.Hour, "how long BenchmarkChurn runs")

// A habit is one way to use a name. Those that end uncleanly have names of their own, so the others need not wait.
type habit struct {
	name  string
	users int
	use   func(ctx context.Context, d *rig.Daemon, name string) error
}

var habits = []habit{
	{"queued", 4, func(ctx context.Context, d *rig.Daemon, name string) error {
		l, err := d.Client.Acquire(ctx, name, client.Request{Wait: client.Forever})
		if err != nil {
			return err
		}
		time.Sleep(150 * time.Millisecond) // long enough to start listening for a stop
		return l.Release(ctx)
	}},
	{"written", 1, func(ctx context.Context, d *rig.Daemon, name string) error {
		l, err := d.Client.Acquire(ctx, name, client.Request{})
		if err != nil {
			return err
		}
		var state strings.Builder
		for state.Len() < 16<<10 {
			state.WriteString(rand.Text())
		}
		return errors.Join(post(ctx, d.Addr+"/tf/"+name, l.Secret, state.String()), l.Release(ctx))
	}},
	{"killed", 1, func(ctx context.Context, d *rig.Daemon, name string) error {
		run := exec.CommandContext(ctx, "sleep", "3600")
		err := run.Start()
		if err != nil {
			return err
		}
		request := fmt.Sprintf(`{"pid": %d, "wait": "1m"}`, run.Process.Pid)
		err = post(ctx, d.Addr+"/v1/locks/"+name, lease.NewSecret(), request)
		err = errors.Join(err, run.Process.Kill())
		_ = run.Wait() // it was killed
		return err
	}},
	{"expired", 1, func(ctx context.Context, d *rig.Daemon, name string) error {
		return post(ctx, d.Addr+"/v1/locks/"+name, lease.NewSecret(), `{"ttl": "1s", "shared": true}`)
	}},
}

func post(ctx context.Context, url, secret, body string) error {
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	r.Header.Set("Lease-Secret", secret)
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return err
	}
	response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, response.Status)
	}
	return nil
}

// BenchmarkChurn keeps a daemon on each store at work, and fails if it is still growing in the last third.
// History and versions take up to 17 minutes to reach their limits, so a much shorter run proves nothing.
func BenchmarkChurn(b *testing.B) {
	const samples, pace = 60, time.Second
	dir := b.TempDir()
	daemons := map[string]*rig.Daemon{
		"embedded": rig.StartDaemon(b, rig.DaemonOptions{Store: dir}),
		"etcd":     lockdOn(b, cluster.Start(b, cluster.CurrentEtcd, cluster.Options{})),
		"consul":   lockdOn(b, cluster.Start(b, cluster.Consul, cluster.Options{})),
	}
	seen, end := figures{}, time.Now().Add(*churnFor)
	workers := []func(context.Context) error{func(ctx context.Context) error {
		note := func(unit string, value float64) { seen[unit] = append(seen[unit], value) }
		for tick := time.Tick(*churnFor / samples); time.Now().Before(end) && ctx.Err() == nil; <-tick {
			note("embedded-file-MiB", float64(rig.Must(os.Stat(filepath.Join(dir, "lockd.db")))(b).Size())/(1<<20))
			for store, d := range daemons {
				note(store+"-heap-MiB", memory(b, d.Cmd.Process.Pid, "Anonymous"))
				note(store+"-goroutines", metric(b, d, "go_goroutines"))
				note(store+"-files", metric(b, d, "process_open_fds"))
			}
		}
		return nil
	}}
	for _, d := range daemons {
		for _, h := range habits {
			for range h.users {
				workers = append(workers, func(ctx context.Context) (err error) {
					for tick := time.Tick(pace); err == nil && time.Now().Before(end); <-tick {
						err = h.use(ctx, d, h.name)
					}
					return err
				})
			}
		}
	}
	together(b, len(workers), func(ctx context.Context, i int) error { return workers[i](ctx) })

	b.ReportMetric(0, "ns/op")
	b.ReportMetric(metric(b, daemons["embedded"], "lockd_hold_seconds_count"), "embedded-leases")
	for unit, values := range seen {
		middle, last := slices.Max(values[samples/3:2*samples/3]), median(values[2*samples/3:])
		b.ReportMetric(median(values[samples/3:2*samples/3]), unit+"-middle")
		b.ReportMetric(last, unit+"-last")
		if last > 1.1*middle {
			b.Errorf("%s still grows: %.0f", unit, values)
		}
	}
}
