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
	// bulkShare of the quota is all that large values may fill. Once the quota is reached, etcd refuses locks too.
	bulkShare = 0.75
	// cacheFor is how long a measurement is used.
	cacheFor = time.Second
)

// quota tracks how full etcd is, uncompacted history and other tenants included. It reads /metrics, the only place
// where every version shows its quota to a user who is not root. If those are on a port that it does not know,
// it asks for the member's status, which has the quota from etcd 3.6 on.
type quota struct {
	urls   []string
	http   *http.Client
	status func(context.Context) (*pb.StatusResponse, error)

	mu          sync.Mutex
	measuredAt  time.Time
	used, limit float64
}

func newQuota(options Options, status func(context.Context) (*pb.StatusResponse, error)) *quota {
	transport := &http.Transport{TLSClientConfig: options.TLS.Clone(), DisableKeepAlives: true}
	q := &quota{http: &http.Client{Timeout: time.Second, Transport: transport}, status: status}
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
		q.urls = append(q.urls, strings.TrimSuffix(strings.TrimSuffix(endpoint, "/"), "/metrics")+"/metrics")
	}
	return q
}

// reserve counts size more bytes, or refuses them if they would pass bulkShare. An unknown quota refuses nothing.
func (q *quota) reserve(ctx context.Context, size int) error {
	if size == 0 {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if time.Since(q.measuredAt) > cacheFor {
		q.measure(ctx)
	}
	if q.limit > 0 && q.used+float64(size) > bulkShare*q.limit {
		return fmt.Errorf("%w: etcd uses %.0f of its %.0f MiB, and the rest is kept for locks; "+
			"compact it, or raise its quota", backend.ErrFull, q.used/(1<<20), q.limit/(1<<20))
	}
	q.used += float64(size)
	return nil
}

// isKnown reports whether any member shows its quota.
func (q *quota) isKnown(ctx context.Context) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	for range q.urls {
		if q.limit == 0 {
			q.measure(ctx)
		}
	}
	return q.limit > 0
}

func (q *quota) measure(ctx context.Context) {
	q.readMetrics(ctx)
	if q.limit == 0 {
		q.urls = append(q.urls[1:], q.urls[0]) // the next measurement tries another member
		q.readStatus(ctx)
	}
	q.measuredAt = time.Now()
}

func (q *quota) readStatus(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	status, _ := q.status(ctx) // zero is "unknown"
	q.used, q.limit = float64(status.GetDbSizeInUse()), float64(status.GetDbSizeQuota())
}

func (q *quota) readMetrics(ctx context.Context) {
	q.used, q.limit = 0, 0
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, q.urls[0], nil)
	if err != nil {
		return
	}
	response, err := q.http.Do(request)
	if err != nil {
		return
	}
	defer response.Body.Close()
	wanted := map[string]*float64{
		"etcd_mvcc_db_total_size_in_use_in_bytes": &q.used,
		"etcd_server_quota_backend_bytes":         &q.limit,
	}
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		name, value, _ := strings.Cut(lines.Text(), " ")
		if wanted[name] != nil {
			*wanted[name], _ = strconv.ParseFloat(value, 64) // zero is "unknown"
		}
	}
}
