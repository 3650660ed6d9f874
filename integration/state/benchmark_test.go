package state_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/client"
)

const heapLimit = 128 << 20

// compressibleState is JSON that compresses to about a tenth.
func compressibleState(size int) []byte {
	var state bytes.Buffer
	for i, random := 0, rand.New(rand.NewPCG(1, 2)); state.Len() < size; i++ {
		fmt.Fprintf(&state, `{"mode": "managed", "type": "aws_route53_record", "name": "record_%d",
  "provider": "provider[\"registry.terraform.io/hashicorp/aws\"]", "instances": [{"schema_version": 2, "attributes": {
    "id": "%016x", "zone_id": "Z%08X", "ttl": 300, "alias": [], "health_check_id": "", "type": "A"},
    "sensitive_attributes": []}]},
`, i, random.Uint64(), random.Uint32())
	}
	return state.Bytes()[:size]
}

// watch renews another name's lease and samples the daemon's heap, until its result is called to report on both.
func watch(b *testing.B, d *rig.Daemon) (report func()) {
	l := rig.Must(d.Client.Acquire(b.Context(), "bystander", client.Request{}))(b)
	l.Detach()
	ctx, stop := context.WithCancel(b.Context())
	var heap float64
	var slowest time.Duration
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for pace := time.Tick(25 * time.Millisecond); ctx.Err() == nil; <-pace {
			start := time.Now()
			a := send(http.MethodPut, d.Addr+"/v1/locks/bystander", l.Secret, nil)
			if a.status != http.StatusOK {
				b.Errorf("a renewal gave %d %s", a.status, a.body)
			}
			slowest = max(slowest, time.Since(start))
			heap = max(heap, metric(d, "go_memstats_heap_inuse_bytes"))
		}
	})
	return func() {
		stop()
		watcher.Wait()
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(heap/(1<<20), "heap-MiB")
		b.ReportMetric(slowest.Seconds()*1000, "slowest-renewal-ms")
		if heap > heapLimit {
			b.Errorf("the heap reached %.0f MiB", heap/(1<<20))
		}
	}
}

// stopwatch adds up the time of each kind of step.
type stopwatch map[string]time.Duration

func (s stopwatch) time(step string, do func()) {
	start := time.Now()
	do()
	s[step] += time.Since(start)
}

func (s stopwatch) report(b *testing.B) {
	for step, total := range s {
		b.ReportMetric(total.Seconds()*1000/float64(b.N), step+"-ms")
	}
}

func BenchmarkState(b *testing.B) {
	s := startServers(b)
	kinds := []string{
		"embedded",
		"embedded key",
		"etcd key",
		"consul key",
		"etcd s3 key",
		"embedded key noise",
		"etcd s3 key noise",
	}
	for _, kind := range kinds {
		for _, mib := range []int{2, 20, 200} {
			b.Run(fmt.Sprintf("%s/%dMiB", kind, mib), func(b *testing.B) {
				d, content, steps := s.place(b, kind).start(b), compressibleState(mib<<20), stopwatch{}
				if strings.HasSuffix(kind, "noise") {
					content = []byte(noise(1, mib<<20))
				}
				report := watch(b, d)
				for b.Loop() {
					content[0]++ // a repeat would be dropped
					steps.time("write", func() {
						send(http.MethodPost, d.Addr+"/tf/"+name, "", bytes.NewReader(content)).
							want(b, http.StatusOK, "")
					})
					steps.time("read", func() {
						err := d.Client.ReadState(b.Context(), name, 0, io.Discard)
						if err != nil {
							b.Error(err)
						}
					})
				}
				report()
				steps.report(b)
			})
		}
	}
}

// BenchmarkBackup has 100 names with 20 versions of 1 MiB each.
func BenchmarkBackup(b *testing.B) {
	s, content := startServers(b), compressibleState(1<<20)
	source := place{}.start(b)
	for i := range 100 * 20 {
		content[0]++
		send(http.MethodPost, fmt.Sprint(source.Addr, "/tf/n", i%100), "", bytes.NewReader(content)).
			want(b, http.StatusOK, "")
	}
	file := backUp(b, source)
	for _, kind := range []string{"embedded", "etcd", "consul", "etcd s3"} {
		b.Run(kind, func(b *testing.B) {
			steps := stopwatch{}
			for b.Loop() {
				d := s.place(b, kind).start(b)
				steps.time("restore", func() { d.Lockd("restore", file).Expect(0) })
				report := watch(b, d)
				steps.time("backup", func() {
					d.Lockd("backup", filepath.Join(b.TempDir(), "backup")).Expect(0, "2000 versions")
				})
				report()
			}
			steps.report(b)
		})
	}
}
