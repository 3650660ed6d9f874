package etcd

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/lockd/lockd/pkg/backend"
)

const (
	// bulkShare of the quota is all that large values may fill. Past the whole of it, etcd grants no lock either.
	bulkShare  = 0.75
	measureFor = time.Second
)

// room tracks how full etcd is, uncompacted history and other tenants included. It reads /metrics, the one place
// where every version tells its quota, and to a user who is not root. Where those are on a port that it does not know,
// it asks for the status, which has the quota from 3.6 on.
type room struct {
	urls   []string
	http   *http.Client
	status func(context.Context) (*pb.StatusResponse, error)

	mu          sync.Mutex
	measured    time.Time
	used, quota float64
}

func newRoom(options Options, status func(context.Context) (*pb.StatusResponse, error)) *room {
	transport := &http.Transport{TLSClientConfig: options.TLS.Clone(), DisableKeepAlives: true}
	r := &room{http: &http.Client{Timeout: time.Second, Transport: transport}, status: status}
	endpoints := options.MetricsURLs
	if len(endpoints) == 0 {
		endpoints = options.Endpoints
	}
	for _, endpoint := range endpoints {
		switch {
		case strings.Contains(endpoint, "://"):
		case options.TLS != nil:
			endpoint = "https://" + endpoint
		default:
			endpoint = "http://" + endpoint
		}
		r.urls = append(r.urls, strings.TrimSuffix(strings.TrimSuffix(endpoint, "/"), "/metrics")+"/metrics")
	}
	return r
}

// take refuses size more bytes if they would pass the share. Where no member tells its quota, it refuses nothing.
func (r *room) take(ctx context.Context, size int) error {
	if size == 0 {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.measured) > measureFor {
		r.measure(ctx)
	}
	if r.quota > 0 && r.used+float64(size) > bulkShare*r.quota {
		return fmt.Errorf("%w: etcd uses %.0f of its %.0f MiB, and the rest is kept for locks; compact it, or raise its quota",
			backend.ErrFull, r.used/(1<<20), r.quota/(1<<20))
	}
	r.used += float64(size)
	return nil
}

// knowsQuota asks every member if need be.
func (r *room) knowsQuota(ctx context.Context) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for range r.urls {
		if r.quota == 0 {
			r.measure(ctx)
		}
	}
	return r.quota > 0
}

func (r *room) measure(ctx context.Context) {
	r.readMetrics(ctx)
	if r.quota == 0 {
		r.urls = append(r.urls[1:], r.urls[0])
		r.readStatus(ctx)
	}
	r.measured = time.Now()
}

func (r *room) readStatus(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	status, _ := r.status(ctx) // zero is "unknown"
	r.used, r.quota = float64(status.GetDbSizeInUse()), float64(status.GetDbSizeQuota())
}

func (r *room) readMetrics(ctx context.Context) {
	r.used, r.quota = 0, 0
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.urls[0], nil)
	if err != nil {
		return
	}
	response, err := r.http.Do(request)
	if err != nil {
		return
	}
	defer response.Body.Close()
	wanted := map[string]*float64{"etcd_mvcc_db_total_size_in_use_in_bytes": &r.used, "etcd_server_quota_backend_bytes": &r.quota}
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		if name, value, _ := strings.Cut(lines.Text(), " "); wanted[name] != nil {
			*wanted[name], _ = strconv.ParseFloat(value, 64) // zero is "unknown"
		}
	}
}
