package access

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

const (
	heldLeases = 100
	heldTTL    = 10 * time.Second
	// A round is one iteration. The store hangs for most of it, which is just within the promised third of a TTL.
	round, hang = 4 * time.Second, 3 * time.Second
)

// BenchmarkHealthUnderStress probes /healthz as a kubelet does, on a new TLS connection each time, while
// leases are held. It fails if one is lost. Run at least 3 iterations, so that they outlast their TTL.
func BenchmarkHealthUnderStress(b *testing.B) {
	b.Run("saturated", func(b *testing.B) {
		measure(b, startSite(b, "--max-connections", "2048"), func() {})
	})
	b.Run("store-hangs", func(b *testing.B) {
		etcd := cluster.Start(b, cluster.Etcd, cluster.Options{})
		measure(b, startSite(b, "--max-connections", "2048", "--store", etcd.Spec("lockd")), func() {
			etcd.Nodes[0].Pause()
			time.Sleep(hang)
			etcd.Nodes[0].Resume()
		})
	})
}

func measure(b *testing.B, s *site, fault func()) {
	holder := s.client(s.ci.Token)
	var held []*client.Lease
	for i := range heldLeases {
		heldName := fmt.Sprint("prod/held/", i)
		held = append(held, rig.Must(holder.Acquire(b.Context(), heldName, client.Request{TTL: heldTTL}))(b))
	}
	ctx, stop := context.WithCancel(b.Context())
	var background sync.WaitGroup
	calls := s.saturate(ctx, &background)
	stopProbing := s.probe()
	for b.Loop() {
		end := time.After(round)
		fault()
		<-end
	}
	probes := stopProbing()
	stop()
	background.Wait()

	lost := 0
	for _, l := range held {
		cause := context.Cause(l.Held())
		if cause != nil || l.Release(b.Context()) != nil {
			lost++
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(probes[len(probes)/2].Seconds()*1000, "healthz-p50-ms")
	b.ReportMetric(probes[len(probes)*99/100].Seconds()*1000, "healthz-p99-ms")
	b.ReportMetric(float64(calls.Load())/b.Elapsed().Seconds(), "other-calls/s")
	b.ReportMetric(float64(lost), "leases-lost")
	if lost > 0 {
		b.Errorf("%d of %d leases were lost", lost, heldLeases)
	}
}

// saturate keeps callers of every kind busy with no pause, and the table of connections full. It counts their calls.
func (s *site) saturate(ctx context.Context, callers *sync.WaitGroup) *atomic.Int64 {
	transport := s.operatorClient.Transport().(*http.Transport).Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 0, 1024
	calls := new(atomic.Int64)
	call := func(method, path, token, secret string, body []byte) {
		r := rig.Must(http.NewRequestWithContext(ctx, method, s.addr+path, bytes.NewReader(body)))(s.t)
		r.Header.Set("Authorization", "Bearer "+token)
		r.Header.Set("Lease-Secret", secret)
		// Refusals and failures are part of the load.
		response, err := transport.RoundTrip(r)
		if err == nil {
			_, _ = io.Copy(io.Discard, response.Body)
			response.Body.Close()
			calls.Add(1)
		}
	}
	repeat := func(n int, work func(caller int)) {
		for i := range n {
			callers.Go(func() {
				for ctx.Err() == nil {
					work(i)
				}
			})
		}
	}
	repeat(128, func(i int) {
		path, secret := fmt.Sprint("/v1/locks/prod/busy/", i%32), lease.NewSecret()
		call(http.MethodPost, path, s.ci.Token, secret, []byte(`{"wait":"5s"}`))
		call(http.MethodDelete, path, s.ci.Token, secret, nil)
	})
	noise := make([]byte, 256<<10)
	rand.Read(noise)
	state := hex.EncodeToString(noise)
	repeat(8, func(i int) {
		call(http.MethodPost, fmt.Sprint("/tf/prod/state/", i), s.ci.Token, "", []byte(rand.Text()+state))
	})
	repeat(8, func(int) { call(http.MethodGet, "/v1/locks", s.ci.Token, "", nil) })
	repeat(32, func(int) { call(http.MethodPut, "/v1/locks/prod/held/0", "wrong", lease.NewSecret(), nil) })
	repeat(2500, func(int) {
		silent, err := new(net.Dialer).DialContext(ctx, "tcp", strings.TrimPrefix(s.addr, "https://"))
		if err == nil {
			defer context.AfterFunc(ctx, func() { silent.Close() })()
			_, _ = silent.Read(make([]byte, 1)) // until the daemon hangs up
			silent.Close()
		}
		select {
		case <-time.After(2 * time.Second):
		case <-ctx.Done():
		}
	})
	return calls
}
